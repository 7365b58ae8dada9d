name: mmseqs2
behind: run_homology_search
description: Fast and sensitive for many queries, once its index is built.
preference: "40"
image: fumehood/mmseqs2
# --max-seqs caps the prefilter, which ranks roughly, so it is set well above max_hits.
# Without --dbtype it takes a peptide such as GTGGAG for DNA. --alt-ali keeps a target's second alignment.
command: [mmseqs, easy-search, "{{ query }}", "{{ database }}", hits.m8, /tmp/mmseqs,
          --threads, "{{ resources.cpus }}", -s, "7.5", --dbtype, "1", --db-load-mode, "2",
          --alt-ali, "10", -e, "{{ evalue }}", --max-seqs, "{{ [max_hits * 5, 5000] | max }}",
          --split-memory-limit, "{{ resources.memory_mib * 3 // 4 }}M",
          --format-output, "query,target,pident,alnlen,qstart,qend,tstart,tend,evalue,bits,qlen,tlen,theader"]
outputs:
  hits: {path: hits.m8, parse: hit_table, queries: query}
database:
  reads: mmseqs2
  adopt:
    markers: [.dbtype]
    files: '(_h)?(\.idx)?(\.(\d+|dbtype|index|lookup|source))?'
    starts_with: "0000"   # amino acids, not nucleotides or profiles
  prepare:
    - from: [fasta, fasta_raw]
      command:
        - bash
        - -ec
        - |
          set -o pipefail
          tidy-fasta "$1" | mmseqs createdb stdin db --dbtype 1
          mmseqs createindex db /tmp/mmseqs -s 7.5 --threads "$2" --split-memory-limit "$3"
        - bash
        - "{{ database }}"
        - "{{ resources.cpus }}"
        - "{{ resources.memory_mib * 3 // 4 }}M"
      size_base: 850MiB
      size_ratio: 8
    - from: [mmseqs2]
      to: fasta
      command: [mmseqs, convert2fasta, "{{ database }}", db]
      size_ratio: 1
failure_patterns:
  - pattern: std::bad_alloc|Can ?not allocate|Cannot fit databases into
    kind: out_of_memory
    message: mmseqs2 ran out of memory. Ask an admin to raise tools.mmseqs2.memory in policy.yaml.
resources: {cpus: 8, memory: 6GiB, timeout: 6h, disk: 100GiB}
