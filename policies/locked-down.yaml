# Everything is granted by name, so a new tool, database or token opens nothing by itself.
tools:
  hmmer: {timeout: 30m}
  diamond: {timeout: 2h}

groups:
  project:
    members: [ada, ben]
    tools: [hmmer, hmmscan, diamond]
    databases: [swissprot, pfam]
    gpus: []
    max_running: 2
    max_queued: 50
    max_storage: 20GiB
    requests_per_minute: 120
