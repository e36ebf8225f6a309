# The bundled panacea model's image stage, on clear days only. panacea-video follows it.
model: nano-sd
surround: {method: panacea, stage: image, clips_per_scene: 1, solver_steps: 10, guidance: 2}
scenes: [synthetic:12000-12799+ring]
clip: {frames: 5, height: 64, width: 112}
optimizer: muon
learning_rate: 2.0e-3
warmup_steps: 30
decay_share: 0.6
checkpoint_every: 1000
steps: 500
batch: 16
micro_batch: 16
output: runs/panacea
