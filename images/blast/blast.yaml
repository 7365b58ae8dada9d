name: blast
behind: run_homology_search
description: blastp, for scores that compare with NCBI's. The only one sure to match every copy of a domain that the query repeats.
preference: "30"
image: fumehood/blast
command: [blastp, -num_threads, "{{ resources.cpus }}", -evalue, "{{ evalue }}",
          -max_target_seqs, "{{ [max_hits + 1, 500] | max }}",
          -query, "{{ query }}", -db, "{{ database }}", -out, hits.m8,
          -outfmt, "6 qseqid sseqid pident length qstart qend sstart send evalue bitscore qlen slen stitle"]
env: {BLAST_USAGE_REPORT: "false"}
outputs:
  hits: {path: hits.m8, parse: hit_table, queries: query}
database:
  reads: blast
  adopt:
    markers: [.pal, .pin]
    files: '(\.\d+)?\.(p[a-z]{2}|msk)'
    includes: '(?m)^DBLIST (.*)$'
  prepare:
    - from: [fasta, fasta_raw]
      command: [bash, -c, 'set -o pipefail; tidy-fasta "$1" | makeblastdb -dbtype prot -title db -out db',
                bash, "{{ database }}"]
      size_ratio: 1.3
    - from: [blast]
      to: fasta
      command: [blastdbcmd, -db, "{{ database }}", -dbtype, prot, -entry, all, -ctrl_a, -out, db]
      size_ratio: 1
resources: {cpus: 4, memory: 4GiB, timeout: 6h}
