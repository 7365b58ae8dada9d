name: flashabb
behind: run_structure_prediction
description: Only for an antibody's two variable domains. Takes a second, and gives no confidence.
preference: "90"
image: fumehood/flashabb
checks:
  - holds: antibody
    message: >-
      flashabb folds only an antibody's Fv, and this isn't one. Give the variable domains of the
      heavy and the light chain as HEAVY:LIGHT, without signal peptides or constant regions.
command: [python, -m, run_flashabb, "{{ 'cuda' if resources.gpu else 'cpu' }}"]
preload: true
stage: folding
after: [{tool: openmm, when: use_relax}]
outputs:
  structure: {path: "*_rank1.pdb", parse: prediction}
  msa: {path: msa.json, parse: json}
failure_patterns:
  - pattern: CUDA out of memory
    kind: gpu_out_of_memory
    message: flashabb ran out of GPU memory. Fold fewer residues at once, or ask an admin to raise tools.flashabb.vram.
resources: {cpus: 2, memory: 4GiB, gpu: optional, timeout: 5m}
