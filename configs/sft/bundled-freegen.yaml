# The second stage of the bundled freegen; see docs/camera-only.md.
scenes: [synthetic:12000-12239]
model: nano
reconstruction: runs/bundled/reconstruction
depth: files,lidar
clips: {per_scene: 4, variants: 3}
steps: 1200
batch: 48
micro_batch: 48
optimizer: muon
learning_rate: 1.0e-3
warmup_steps: 50
decay_share: 0.8
compile: false
cache: runs/bundled/latents
output: runs/bundled/sft
