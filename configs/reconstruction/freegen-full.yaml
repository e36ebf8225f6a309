# FreeGen's reconstruction, with Omni-Scene's triplane of 192 by 192 by 16 over 100 m. Give --scenes.
clip: {frames: 5, height: 432, width: 768}
architecture: {views: 6, widths: [64, 128, 256, 512, 512], cells: 192, levels: 16, extent_m: 100, plane_width: 128, layers: 3}
loss: {network: vgg16.tv_in1k}
depth: depth-anything/Depth-Anything-V2-Metric-Outdoor-Large-hf
workers: 0
cameras: 6
per_scene: 4
steps: 50000
optimizer: adam
learning_rate: 1.0e-4
warmup_steps: 1000
batch: 2
micro_batch: 1
output: runs/freegen-full/reconstruction
