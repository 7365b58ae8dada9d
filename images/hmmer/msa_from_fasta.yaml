name: jackhmmer_msa
behind: find_msa
description: Searches one FASTA database. The largest is the default.
preference: database_mib
image: fumehood/hmmer
database: {reads: fasta}
command: [find-msa, "{{ resources.cpus }}", "{{ sequence }}", "{{ database }}"]
stage: searching for an MSA
progress: [{pattern: '^Search (\d+) of (\d+)', stage: "$1 of $2"}]
outputs:
  alignment: {path: "*.a3m"}
resources: {cpus: 8, memory: 8GiB, timeout: 12h, disk: 100GiB}
