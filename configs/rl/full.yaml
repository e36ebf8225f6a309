# Full size on one 80 GB GPU, with the cheap update. Give --scenarios.
# What depends on the weights, which is the solver steps and the learning rate, stays at the reference value.
model: runs/paper/sft
judge: footage
clip: {frames: 49, height: 480, width: 832}
steps: 500
learning_rate: 1.0e-5
adam_epsilon: 1.0e-8
solver_steps: 10
lora: {rank: 32, alpha: 64}
reward: {min_size_px: 32}
evaluate_every: 50
micro_batch: 1
gradient_checkpointing: true
checkpoint_every: 1
output: runs/full/rl
