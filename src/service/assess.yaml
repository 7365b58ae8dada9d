description: |
  Say how far to trust a predicted structure that came from elsewhere, such as AFDB, ColabFold or
  Boltz. run_structure_prediction's own results already say this. It answers at once, with pLDDT
  by chain and region, PAE within and between chains, and one `trust` sentence to tell the user.
  read_task_file shows its plots. A measured structure has no pLDDT, and the result says so.
input_schema:
  properties:
    structure: {type: string, file: any, description: "A PDB or mmCIF file, gzipped or not."}
    confidence: {type: string, file: any, description: "Its scores, as JSON or NPZ. pTM, ipTM and PAE come only from here."}
    pae: {type: string, file: any, description: "A second such file, where the PAE has one of its own."}
    predicted:
      type: boolean
      description: Set it if the user knows that the structure is a prediction, and the result says that the file doesn't tell.
  required: [structure]
