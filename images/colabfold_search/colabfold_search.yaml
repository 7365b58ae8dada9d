name: colabfold_search
behind: find_msa
description: Searches the folder that ColabFold's setup_databases.sh makes, with MMseqs2.
preference: "20000000"
image: fumehood/colabfold_search
database:
  reads: colabfold_databases
  layouts:
    - needs: [uniref30_2302_db.dbtype]
      takes: [uniref30_2302_db*, colabfold_envdb_202108_db*]
command:
  - bash
  - -ec
  - |
    printf '>complex\n%s\n' "$(grep -v '^>' "$2" | paste -sd:)" > /tmp/query.fasta
    environmental=$(find "$3" -name colabfold_envdb_202108_db.dbtype | wc -l)
    colabfold_search --threads "$1" --use-env "$environmental" /tmp/query.fasta "$3" /tmp/found
    cp /tmp/found/complex.a3m .
  - bash
  - "{{ resources.cpus }}"
  - "{{ sequence }}"
  - "{{ database }}"
env: {MPLCONFIGDIR: /tmp/matplotlib, XDG_CACHE_HOME: /tmp/cache}
stage: searching for an MSA
outputs:
  alignment: {path: "*.a3m"}
resources: {cpus: 16, memory: 100GiB, timeout: 24h, disk: 100GiB}
