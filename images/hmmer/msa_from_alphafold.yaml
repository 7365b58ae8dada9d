name: alphafold_msa
behind: find_msa
description: Searches the sequence databases in the folder that AlphaFold's download script makes.
preference: "10000000"
image: fumehood/hmmer
database:
  reads: alphafold_databases
  layouts:
    - needs: [uniref90/uniref90.fasta]
      takes: [mgnify/mgy_clusters*.fa, small_bfd/*.fasta, uniprot/uniprot.fasta]
# UniProt is searched only for a complex, whose chains it pairs by organism.
command:
  - bash
  - -ec
  - |
    shopt -s nullglob
    [ "$(grep -v '^>' "$2" | sort -u | wc -l)" = 1 ] || paired=("$3"/uniprot/*)
    find-msa "$1" "$2" "${paired[@]}" "$3"/{uniref90,small_bfd,mgnify}/*
  - bash
  - "{{ resources.cpus }}"
  - "{{ sequence }}"
  - "{{ database }}"
stage: searching for an MSA
progress: [{pattern: '^Search (\d+) of (\d+)', stage: "$1 of $2"}]
outputs:
  alignment: {path: "*.a3m"}
resources: {cpus: 8, memory: 20GiB, timeout: 24h, disk: 100GiB}
