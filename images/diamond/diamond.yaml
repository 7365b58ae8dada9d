name: diamond
behind: run_homology_search
description: The fastest for many queries or a large database.
preference: "50"
image: fumehood/diamond
# Its default mode misses homologues near 30% identity, and without --ignore-warnings it takes
# a peptide such as GTGGAG for DNA. --max-hsps 0 keeps a target's second alignment.
command: [diamond, blastp, --threads, "{{ resources.cpus }}", --very-sensitive, --ignore-warnings,
          --evalue, "{{ evalue }}", --max-target-seqs, "{{ max_hits + 1 }}", --max-hsps, "0", --tmpdir, /tmp,
          --query, "{{ query }}", --db, "{{ database }}.dmnd", --out, hits.m8,
          --outfmt, "6", qseqid, sseqid, pident, length, qstart, qend, sstart, send, evalue, bitscore,
          qlen, slen, stitle]
outputs:
  hits: {path: hits.m8, parse: hit_table, queries: query}
database:
  reads: diamond
  adopt: {markers: [.dmnd], files: '\.dmnd', starts_with: 6d18ee15a4f84a02}
  prepare:
    - from: [fasta, fasta_raw]
      command: [bash, -c, 'set -o pipefail; tidy-fasta "$1" | diamond makedb --threads "$2" --db db',
                bash, "{{ database }}", "{{ resources.cpus }}"]
      size_ratio: 1.1
    - from: [diamond]
      to: fasta
      command: [sh, -c, 'diamond getseq --db "$1.dmnd" > db', sh, "{{ database }}"]
      size_ratio: 1.1
failure_patterns:
  - pattern: std::bad_alloc|Failed to allocate sufficient memory
    kind: out_of_memory
    message: diamond ran out of memory. Ask an admin to raise tools.diamond.memory in policy.yaml.
resources: {cpus: 8, memory: 6GiB, timeout: 6h, disk: 100GiB}
