# The bundled panacea model's video stage. It goes on from `sft --config panacea`.
model: runs/panacea
surround: {method: panacea, stage: video, clips_per_scene: 1}
scenes: [synthetic:12000-12799+ring]
clip: {frames: 5, height: 64, width: 112}
optimizer: muon
learning_rate: 2.0e-3
warmup_steps: 30
decay_share: 0.6
checkpoint_every: 1000
steps: 500
batch: 6
micro_batch: 6
output: runs/panacea-video
