name: tmalign
behind: run_homology_search
description: Aligns a structure with each of a small set, or with `target`. Exact and slow; ranks by TM-score, with no E-value.
preference: "95"
image: fumehood/tmalign
input_schema:
  properties:
    target:
      type: string
      file: structure
      description: A PDB or mmCIF file to compare the query with, instead of a database.
    min_tm_score:
      type: number
      minimum: 0
      maximum: 1
      description: Keep hits with this TM-score for the query or the target. 0.5, which means the same fold, if left out; 0 with `target`.
checks:
  - holds: structures > 0
    message: tmalign compares shapes, so its query must be a PDB or mmCIF file. run_structure_prediction makes one.
command: [sh, -c, 'align-all "$@" > hits.m8', sh, "{{ resources.cpus }}",
          "{{ min_tm_score | default(0 if target is defined else 0.5) }}", /in/query,
          "{{ '/in/target' if target is defined else database }}"]
progress: [{pattern: '^Query (\d+) of (\d+)', stage: "query $1 of $2"}]
outputs:
  hits: {path: hits.m8, parse: structure_table, queries: query}
database: {reads: structures, unless: target}
resources: {cpus: 8, memory: 2GiB, timeout: 6h}
