name: run_structure_prediction
description: |
  Predict the 3D structure of one protein, complex or antibody on this server. No sequence leaves
  it. Not for DNA or RNA, and not for accessions: give the residues. It can take minutes to hours,
  so expect a task_id, and call get_task_result.

  Tell the user the result's `trust` sentence, and heed `low_confidence_regions` and `msa`. pLDDT
  over 70 means a reliable backbone. For a complex, ipTM and the PAE between chains say whether
  the chains are placed right, and pLDDT doesn't. Don't read the coordinates: read_task_file shows
  the plots, and task://TASK_ID/structure can be the query of run_homology_search.
choose_by: model
reported_as: model
input_schema:
  type: object
  properties:
    sequence:
      type: string
      file: protein_complex
      description: >-
        Residues, or one FASTA record. Join a complex's chains with ':', and repeat a chain for each
        copy. An antibody is HEAVY:LIGHT, or two records.
    fasta_path:
      type: string
      same_as: sequence
      description: The same as `sequence`. Give one of the two.
    use_relax:
      type: boolean
      default: false
      description: Afterwards, remove clashes with OpenMM. Useful before docking; it doesn't make the fold truer.
    jobname:
      type: string
      maxLength: 100
      description: A name for the task and its files.
  required: [sequence]
