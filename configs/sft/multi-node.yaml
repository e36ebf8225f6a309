# The recipe `paper` on up to 32 GPUs, one sample of the batch to each, under ZeRO-2. See docs/clusters.md.
model: Wan-AI/Wan2.1-VACE-1.3B-diffusers
clip: {frames: 49, height: 480, width: 832}
train: full
learning_rate: 1.0e-5
adam_epsilon: 1.0e-8
warmup_steps: 0
batch: 32
steps: 10000
clips: {per_scene: 12, variants: 2, hidden_share: 0.0}
micro_batch: 1
gradient_checkpointing: true
checkpoint_every: 100
output: runs/paper/sft
distributed: deepspeed
