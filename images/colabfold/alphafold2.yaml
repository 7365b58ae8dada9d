# DeepMind publishes neither an image nor a package, so its networks run in ColabFold's runner.
name: alphafold2
behind: run_structure_prediction
description: AlphaFold2 in full, with all five models ranked. Slower than colabfold, and seldom better.
preference: "10"
image: fumehood/colabfold
input_schema:
  properties:
    seed:
      type: integer
      default: 0
      minimum: 0
      maximum: 2147483647
      description: Another seed gives another sample.
    num_models:
      type: integer
      minimum: 1
      maximum: 5
      description: How many structures to make and rank. Leave it out for the model's default.
    num_recycles:
      type: integer
      minimum: 0
      maximum: 48
      description: How often the model refines its own answer. Leave it out for the model's default.
    msa:
      type: string
      file: a3m
      description: Your own MSA as A3M, of one chain, or of a complex as ColabFold writes it.
    msa_database:
      type: string
      description: Where to search for the MSA, by default the best here. Choose none for a designed protein.
    templates:
      type: string
      file: structure
      description: A PDB or mmCIF file whose chains guide the prediction.
checks:
  - holds: residues <= 4000
    message: alphafold2 takes up to 4000 residues, and this has {{ residues }}. Fold its domains apart.
vram_gib: 6 + 7 * (residues / 1000) ** 2
weights:
  format: alphafold_parameters
  fetch: alphafold
  layouts:
    - needs: [params/params_model_*_ptm.npz, params/params_model_*_multimer_v3.npz]
    - needs: [params_model_*_ptm.npz, params_model_*_multimer_v3.npz]
command: [python, -m, run_colabfold, "{{ 'cuda' if resources.gpu else 'cpu' }}", "{{ weights }}",
          "--random-seed={{ seed }}", "--num-models={{ num_models | default(5) }}",
          "{% if num_recycles is defined %}--num-recycle={{ num_recycles }}{% endif %}"]
env: {MPLBACKEND: Agg, MPLCONFIGDIR: /tmp/matplotlib, XDG_CACHE_HOME: /tmp/cache}
stage: folding
progress: [{pattern: 'model_(\d)_seed_\d+ recycle=(\d+)', stage: "model $1, recycle $2"}]
before: [{tool: find_msa, when: not msa, database: msa_database}]
after: [{tool: openmm, when: use_relax}]
outputs:
  structure: {path: "*_rank1.pdb", parse: prediction, confidence: [confidence]}
  confidence: {path: scores_1.json}
  msa: {path: msa.json, parse: json}
failure_patterns:
  - pattern: RESOURCE_EXHAUSTED|CUDA_ERROR_OUT_OF_MEMORY
    kind: gpu_out_of_memory
    message: alphafold2 ran out of GPU memory. Fold fewer residues at once, or ask an admin to raise tools.alphafold2.vram.
resources: {cpus: 4, memory: 20GiB, gpu: required, timeout: 24h, processes: 2048}
