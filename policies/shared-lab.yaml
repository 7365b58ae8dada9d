# A lab with students and guests. Someone in two groups gets the more generous of each limit.
groups:
  staff:
    members: [ada, ben]
    gpu_hours_per_month: 400     # for each member
    max_running: 8
    max_queued: 5000
    max_priority: high
    requests_per_minute: 1200

  students:
    members: [cal, dee]
    gpus: [0, 1]                 # by nvidia-smi's index, or by UUID
    gpu_hours_per_month: 100
    max_running: 2
    max_queued: 500
    requests_per_minute: 600

  guests:
    members: ["*"]               # anyone with a token
    tools: [run_homology_search, "!jackhmmer"]
    databases: ["*", "!private-*"]
    gpus: []
    max_running: 1
    max_queued: 20
    max_priority: low
    requests_per_minute: 120
