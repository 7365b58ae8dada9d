name: boltz
behind: run_structure_prediction
description: Boltz-2. The best for complexes, and the only one that takes ligands.
preference: 40 if step_skipped else 80
image: fumehood/boltz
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
    ligands:
      type: array
      items: {type: string, maxLength: 2000}
      maxItems: 12
      description: Small molecules to fold with it, as SMILES.
    ligand_codes:
      type: array
      items: {type: string, pattern: "^[A-Za-z0-9]{1,5}$"}
      maxItems: 12
      description: Ligands and ions by their codes in the PDB, such as ATP or MG.
checks:
  - holds: residues <= 2500
    message: boltz takes up to 2500 residues, and this has {{ residues }}. Fold its domains apart.
vram_gib: 6 + 14 * (residues / 1000) ** 2
weights:
  format: boltz_weights
  fetch: boltz
  layouts: [{needs: [boltz2_conf.ckpt, mols]}]
# Its optional kernels are compiled as it runs, and only for some cards.
command: [python, -m, run_boltz, "{{ 'cuda' if resources.gpu else 'cpu' }}", "{{ weights }}",
          "--seed={{ seed }}", "--diffusion_samples={{ num_models | default(1) }}", --max_parallel_samples=1,
          "--recycling_steps={{ num_recycles | default(3) }}", --write_full_pae, --no_kernels,
          --num_workers=0, --preprocessing-threads=1]
env: {NUMBA_CACHE_DIR: /tmp/numba, MPLCONFIGDIR: /tmp/matplotlib}
stage: folding
progress: [{pattern: "^Processing 1 input", stage: reading its inputs}, {pattern: "^Running structure prediction", stage: sampling}]
before: [{tool: find_msa, when: not msa, database: msa_database}]
after: [{tool: openmm, when: use_relax}]
outputs:
  structure: {path: "*_rank1.cif", parse: prediction, confidence: [confidence, pae]}
  confidence: {path: scores_1.json}
  pae: {path: pae_1.npz}
  msa: {path: msa.json, parse: json}
failure_patterns:
  - pattern: ran out of memory|CUDA out of memory
    kind: gpu_out_of_memory
    message: boltz ran out of GPU memory. Fold fewer residues at once, or ask an admin to raise tools.boltz.vram.
  - pattern: Failed to process
    kind: tool_error
    message: boltz couldn't read its inputs. Check the ligands and the templates. The log's end says which.
resources: {cpus: 4, memory: 20GiB, gpu: required, timeout: 12h, shm: 2GiB}
