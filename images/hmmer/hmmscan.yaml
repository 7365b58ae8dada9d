name: hmmscan
behind: run_homology_search
description: Names the query's domains, in a database of profiles such as Pfam.
image: fumehood/hmmer
command: [hmmscan, --cpu, "{{ resources.cpus }}", -E, "{{ evalue }}", --notextw,
          -o, alignments.txt, --domtblout, hits.domtbl, "{{ database }}", "{{ query }}"]
outputs:
  hits: {path: hits.domtbl, parse: profile_domain_table, queries: query}
database:
  reads: hmm_pressed
  adopt: {markers: [.h3m], files: '\.h3[fimp]'}
  prepare:
    - from: [hmm, hmm_raw]
      command:
        - bash
        - -ec
        - |
          set -o pipefail
          gzip -dcf -- "$1" | LC_ALL=C sed 's/^\xEF\xBB\xBF//; s/\r$//' > db
          hmmpress db
          rm db
        - bash
        - "{{ database }}"
      size_ratio: 2.2
resources: {cpus: 4, memory: 2GiB, timeout: 6h}
