# Panacea's video stage. Give --scenes.
model: runs/panacea-full
surround: {method: panacea, stage: video, clips_per_scene: 4}
clip: {frames: 9, height: 256, width: 512}
learning_rate: 5.0e-5
adam_epsilon: 1.0e-8
warmup_steps: 0
batch: 8
micro_batch: 1
steps: 40000
checkpoint_every: 1000
cache: runs/panacea-full-clips
gradient_checkpointing: true
output: runs/panacea-full-video
