name: jackhmmer
behind: run_homology_search
description: Iterates with a profile of its own hits. Slower, and finds the most remote homologues.
image: fumehood/hmmer
input_schema:
  properties:
    iterations:
      type: integer
      default: 3
      minimum: 1
      maximum: 10
      description: The most rounds to run.
command: [jackhmmer, --cpu, "{{ resources.cpus }}", -N, "{{ iterations }}", -E, "{{ evalue }}", --notextw,
          -o, alignments.txt, --domtblout, hits.domtbl, "{{ query }}", "{{ database }}"]
outputs:
  hits: {path: hits.domtbl, parse: domain_table, queries: query, alignments: alignments.txt}
database:
  reads: fasta
resources: {cpus: 4, memory: 4GiB, timeout: 6h}
