# FreeGen's refinement on Wan-VACE, with its paper's size, rate and steps. Give --scenes.
model: Wan-AI/Wan2.1-VACE-1.3B-diffusers
reconstruction: runs/freegen-full/reconstruction
depth: depth-anything/Depth-Anything-V2-Metric-Outdoor-Large-hf
workers: 0
clip: {frames: 9, height: 432, width: 768}
clips: {per_scene: 4, cameras: 6, variants: 2}
learning_rate: 1.0e-5
adam_epsilon: 1.0e-8
warmup_steps: 0
steps: 20000
batch: 2
micro_batch: 1
gradient_checkpointing: true
cache: runs/freegen-full/latents
output: runs/freegen-full/sft
