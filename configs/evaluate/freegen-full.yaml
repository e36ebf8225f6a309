# Measures what `cotrain --config freegen-full` trains. Give --scenarios.
model: runs/freegen-full/cotrain
reconstruction: runs/freegen-full/cotrain
depth: depth-anything/Depth-Anything-V2-Metric-Outdoor-Large-hf
clip: {frames: 9, height: 432, width: 768}
solver_steps: 10
protocols: [scenarios, ego_shift]
output: runs/freegen-full/evaluation
