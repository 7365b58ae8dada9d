# Who may run what. The server reads this file again whenever it changes.
admins: [@ADMIN@]

# With no groups, only admins and those who hold a token may run anything. To let people in by
# their accounts on this machine, uncomment these lines and name them.
#groups:
#  lab:
#    members: [@ADMIN@, ada, ben]
#    gpu_hours_per_month: 200
#    max_running: 4
#    max_queued: 1000
#    max_storage: 100GiB
