name: find_msa
description: Writes an A3M of each distinct chain, or ColabFold's of the whole complex, for a model to fold from.
step_only: true
choose_by: tool
reported_as: msa_engine
input_schema:
  properties:
    sequence: {type: string, file: protein_complex}
