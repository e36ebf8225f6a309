# The last stage of the bundled weights; see docs/camera-only.md.
scenes: [synthetic:12000-12239]
reconstruction: runs/bundled/reconstruction
model: runs/bundled/sft
depth: files,lidar
steps: 160
batch: 8
micro_batch: 8
compile: false
cache: runs/bundled/latents
output: runs/bundled/cotrain
