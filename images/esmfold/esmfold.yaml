name: esmfold
behind: run_structure_prediction
description: Fast, with no MSA. Good for single chains and designs; weak for complexes and orphans.
preference: 70 if chains == 1 else 30
image: fumehood/esmfold
input_schema:
  properties:
    num_recycles:
      type: integer
      minimum: 0
      maximum: 48
      description: How often the model refines its own answer. Leave it out for the model's default.
checks:
  - holds: residues + 25 * (chains - 1) <= (2000 if gpu else 600)
    message: >-
      esmfold takes up to {{ 2000 if gpu else 600 }} residues {{ 'on a GPU' if gpu else 'without a GPU' }},
      with 25 for each ':', and this has {{ residues }}. Fold its domains apart.
vram_gib: 11 + 16 * (residues / 1000) ** 2
weights:
  format: esmfold_weights
  fetch: esmfold
  layouts:
    - needs: [config.json, model.safetensors]
      with_text: {config.json: '"is_folding_model":\s*true'}
    - needs: [config.json, pytorch_model.bin]
      with_text: {config.json: '"is_folding_model":\s*true'}
command: [python, -m, run_esmfold, "{{ 'cuda' if resources.gpu else 'cpu' }}", "{{ weights }}"]
env: {HF_HUB_OFFLINE: "1", HF_HUB_DISABLE_PROGRESS_BARS: "1"}
preload: true
stage: folding
progress: [{pattern: '^Pass (\d+) of (\d+)', stage: "pass $1 of $2"}]
after: [{tool: openmm, when: use_relax}]
outputs:
  structure: {path: "*_rank1.pdb", parse: prediction, confidence: [confidence]}
  confidence: {path: confidence.npz}
  msa: {path: msa.json, parse: json}
failure_patterns:
  - pattern: CUDA out of memory|CUBLAS_STATUS_ALLOC_FAILED
    kind: gpu_out_of_memory
    message: esmfold ran out of GPU memory. Fold fewer residues at once, or ask an admin to raise tools.esmfold.vram.
resources: {cpus: 8, memory: 20GiB, gpu: optional, timeout: 2h}
