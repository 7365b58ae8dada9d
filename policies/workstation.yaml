# One machine and a few trusted people. Anyone with an account or a token runs anything, and the
# limits only catch an assistant that has got into a loop.
groups:
  everyone:
    members: ["*"]
    max_queued: 2000
    max_priority: high
    requests_per_minute: 1200
