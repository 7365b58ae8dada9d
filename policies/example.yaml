# Each key of `tools`, explained. The other files here add `groups`.
# Copy one to policy.yaml in fumehood's home, and run `fumehood check`.
# A running server picks up the change. Jobs that it has already accepted keep their limits.

# Overrides a manifest's resources. The names are those of manifests, so each search engine has
# its own: hmmer, jackhmmer, hmmscan, diamond, mmseqs2, blast, and any in tools/.
tools:
  # A large database needs more memory and scratch space than the defaults give.
  diamond:
    cpus: 16          # at most the host's; may be a fraction
    memory: 16GiB     # no swap; a job that passes it fails as out_of_memory
    disk: 200GiB      # /out and /tmp together
    timeout: 12h

  # What is left out stays as the manifest has it.
  jackhmmer: {timeout: 30m}

  hmmer:
    processes: 64     # threads count too
    shm: 16MiB        # /dev/shm, which counts against memory
    gpu: none         # none, optional or required
    vram: 20GiB       # with a GPU, the least memory that its card may have
