name: openmm
description: Relaxes the structure that the step before it predicted.
step_only: true
image: fumehood/openmm
command: [python, -m, run_openmm]
stage: relaxing
outputs:
  structure: {path: "relaxed_*"}
  relaxation: {path: relaxation.json, parse: json}
resources: {cpus: 4, memory: 4GiB, timeout: 2h}
