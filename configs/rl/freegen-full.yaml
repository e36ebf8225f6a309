# RL on what `cotrain --config freegen-full` trains. Give --scenarios.
model: runs/freegen-full/cotrain
reconstruction: runs/freegen-full/cotrain
depth: depth-anything/Depth-Anything-V2-Metric-Outdoor-Large-hf
clip: {frames: 9, height: 432, width: 768}
judge: footage
steps: 500
learning_rate: 1.0e-5
adam_epsilon: 1.0e-8
solver_steps: 10
lora: {rank: 32, alpha: 64}
reward: {units: yolo26x.pt, min_size_px: 32}
micro_batch: 1
gradient_checkpointing: true
output: runs/freegen-full/rl
