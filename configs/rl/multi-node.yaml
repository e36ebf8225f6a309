# The recipe `full` on up to 64 GPUs: four conditions a step, so one sample to each of 64. See docs/clusters.md.
model: runs/paper/sft
judge: footage
clip: {frames: 49, height: 480, width: 832}
steps: 500
learning_rate: 1.0e-5
adam_epsilon: 1.0e-8
solver_steps: 10
lora: {rank: 32, alpha: 64}
reward: {min_size_px: 32}
evaluate_every: 25
micro_batch: 1
gradient_checkpointing: true
checkpoint_every: 1
groups_per_step: 4
distributed: deepspeed
output: runs/multi-node/rl
