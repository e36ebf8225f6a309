# The recipe `full` for a 24 GB GPU: it recomputes attention too. Give --scenarios.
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
keep_attention: false
output: runs/full/rl
