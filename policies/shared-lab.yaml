# A lab with students and guests. Someone in two groups gets the more generous of each limit.
admins: [ada]

groups:
  staff:
    members: [ada, ben]
    gpu_hours_per_month: 400     # for each member
    max_running: 8
    max_queued: 5000
    max_storage: 500GiB
    max_priority: high
    requests_per_minute: 1200

  students:
    members: [cal, dee, "oidc-group:structure-students"]
    gpus: [0, 1]                 # by nvidia-smi's index, or by UUID
    gpu_hours_per_month: 100
    max_running: 2
    max_queued: 500
    max_storage: 100GiB
    requests_per_minute: 600

  guests:
    members: ["*"]               # anyone with an account here, a token or a JWT
    tools: [run_homology_search, "!jackhmmer"]
    databases: ["*", "!private-*"]
    gpus: []
    max_running: 1
    max_queued: 20
    max_storage: 1GiB
    max_priority: low
    requests_per_minute: 120
