# The first stage of the bundled weights; see docs/camera-only.md.
scenes: [synthetic:10000-10799]
depth: files,lidar
steps: 3000
batch: 16
micro_batch: 16
output: runs/bundled/reconstruction
