# FreeGen's co-training, after `reconstruction` and `sft` with the recipe of this name. Give --scenes.
model: runs/freegen-full/sft
reconstruction: runs/freegen-full/reconstruction
depth: depth-anything/Depth-Anything-V2-Metric-Outdoor-Large-hf
workers: 0
clip: {frames: 9, height: 432, width: 768}
cameras: 6
loss: {network: vgg16.tv_in1k}
refined_share: 1.0
solver_steps: 10
optimizer: adam
learning_rate: 1.0e-5
reconstruction_learning_rate: 1.0e-5
adam_epsilon: 1.0e-8
warmup_steps: 0
decay_share: 0
steps: 20000
batch: 2
micro_batch: 1
gradient_checkpointing: true
cache: runs/freegen-full/latents
output: runs/freegen-full/cotrain
