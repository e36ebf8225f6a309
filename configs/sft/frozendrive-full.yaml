# FrozenDrive's first 150,000 steps. Give --scenes; frozendrive-full-448 follows it.
model: stable-diffusion-v1-5/stable-diffusion-v1-5
surround: {method: frozendrive, clips_per_scene: 40}
clip: {frames: 1, height: 224, width: 400}
learning_rate: 1.0e-4
adam_epsilon: 1.0e-8
warmup_steps: 0
batch: 4
micro_batch: 1
steps: 150000
checkpoint_every: 1000
output: runs/frozendrive-full
