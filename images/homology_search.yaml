name: run_homology_search
description: |
  Find the homologues of one protein, or of thousands, in a database on this server. Use it to
  learn what an unknown protein is, which domains it has, or who its relatives are. Not for DNA
  (translate it first), and not for accessions or names: give the residues. No sequence leaves
  the server. With a structure as its query, it searches a database of structures by shape, which
  finds remoter relatives. A TM-score over 0.5 means the same fold.

  The result has the top `hits`, best first, and under `queries` the best hit for each region of
  the query and the regions with none. Read the regions before you conclude anything: top hits
  often all match one domain. An E-value under 1e-5 is good evidence of homology. A hit that
  covers little of the query or of the target shares a domain, which says less about function.
  No hits means none in this database: try jackhmmer, or another database from list_databases.
  Every hit is in the file `hits`, for read_task_file.
choose_by: tool
input_schema:
  type: object
  properties:
    query:
      type: string
      file: protein_queries
      description: Protein residues, FASTA with one or many records, or a PDB or mmCIF file. Each chain is searched apart.
    database:
      type: string
      description: The database to search. list_databases describes them.
    top_n:
      type: integer
      default: 20
      minimum: 1
      description: How many hits to show for each query, as far as they fit in the result.
    evalue:
      type: number
      default: 0.001
      exclusiveMinimum: 0
      maximum: 1000
      description: Keep hits with an E-value up to this. Raise it for a short peptide.
    max_hits:
      type: integer
      default: 1000
      minimum: 1
      maximum: 100000
      description: The most targets to keep for each query. The result says when this cut the list.
  required: [query]
