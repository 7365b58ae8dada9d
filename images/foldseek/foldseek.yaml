name: foldseek
behind: run_homology_search
description: Searches by shape, fast, and finds homologues that sequences can't.
preference: 100 if structures > 0 else 5
image: fumehood/foldseek
checks:
  - holds: structures > 0 or has_weights
    message: >-
      foldseek needs a PDB or mmCIF file as its query. run_structure_prediction makes one. It takes
      sequences too once an admin runs `fumehood db fetch prostt5`.
weights:
  format: prostt5_weights
  fetch: prostt5
  optional: true
  layouts: [{needs: [prostt5*.gguf]}]
# A sequence has no coordinates, so its hits have no TM-score, RMSD or LDDT.
command:
  - bash
  - -ec
  - |
    columns=query,target,pident,alnlen,qstart,qend,tstart,tend,evalue,bits,qlen,tlen
    search=("$1" /tmp/hits /tmp/foldseek --threads "$2" -e "$3" --max-seqs "$4" --split-memory-limit "$5" -v 2)
    if [ -d /in/query ]; then
      foldseek easy-search /in/query "${search[@]}" --format-output "$columns,qtmscore,ttmscore,rmsd,lddt,theader"
      cp /tmp/hits hits.m8
    else
      foldseek easy-search "$6" "${search[@]}" --prostt5-model "$7" --format-output "$columns,theader"
      sed 's/\t/\t-\t-\t-\t-\t/12' /tmp/hits > hits.m8
    fi
  - bash
  - "{{ database }}"
  - "{{ resources.cpus }}"
  - "{{ evalue }}"
  - "{{ [max_hits * 2, 1000] | max }}"
  - "{{ resources.memory_mib * 3 // 4 }}M"
  - "{{ query }}"
  - "{{ weights | default('') }}"
outputs:
  hits: {path: hits.m8, parse: structure_table, queries: query}
database:
  reads: foldseek
  adopt:
    markers: [_ss.dbtype]
    files: '(_seq)?(_ss|_ca|_h|_clu)?(\.idx)?(\.(\d+|dbtype|index|lookup|source))?|(_seq)?_(mapping|taxonomy)'
  prepare:
    - from: [structures]
      command: [foldseek, createdb, "{{ database }}", db, --threads, "{{ resources.cpus }}"]
      size_ratio: 0.05
resources: {cpus: 8, memory: 8GiB, timeout: 6h, disk: 100GiB}
