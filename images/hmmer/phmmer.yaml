name: hmmer
behind: run_homology_search
description: phmmer. Sensitive, and the best choice for a few queries.
preference: 90 if sequences <= 20 and sequences * database_mib <= 20000 else 10
image: fumehood/hmmer
command: [phmmer, --cpu, "{{ resources.cpus }}", -E, "{{ evalue }}", --notextw,
          -o, alignments.txt, --domtblout, hits.domtbl, "{{ query }}", "{{ database }}"]
outputs:
  hits: {path: hits.domtbl, parse: domain_table, queries: query, alignments: alignments.txt}
database:
  reads: fasta
  prepare:
    # phmmer can't rewind a gzipped file for a second query.
    - from: [fasta_raw]
      command: [sh, -c, 'tidy-fasta "$1" > db', sh, "{{ database }}"]
      size_ratio: 1
resources: {cpus: 4, memory: 2GiB, timeout: 6h}
