# The first stage of the bundled weights; see docs/camera-only.md.
scenes: [synthetic:10000-10259]
depth: files,lidar
architecture: {least_px: 0}
steps: 2600
batch: 16
micro_batch: 16
output: runs/bundled/reconstruction
