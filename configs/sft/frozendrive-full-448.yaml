# FrozenDrive's last 50,000 steps, at twice the size. Give --scenes.
model: runs/frozendrive-full
surround: {method: frozendrive, clips_per_scene: 40}
clip: {frames: 1, height: 448, width: 800}
learning_rate: 1.0e-4
adam_epsilon: 1.0e-8
warmup_steps: 0
batch: 4
micro_batch: 1
steps: 50000
checkpoint_every: 1000
gradient_checkpointing: true
output: runs/frozendrive-full-448
