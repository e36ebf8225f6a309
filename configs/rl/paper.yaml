# ReinDriveGen's RL stage, with DiffusionNFT's reference settings where the paper is silent. Give --scenarios.
model: runs/paper/sft
judge: runs/paper/judge
clip: {frames: 49, height: 480, width: 832}
steps: 500
optimizer: adam
learning_rate: 1.0e-5
adam_epsilon: 1.0e-8
warmup_steps: 0
group: 16
solver_steps: 10
lora: {rank: 32, alpha: 64}
reward: {units: yolo26x.pt, threshold: 0.85, min_size_px: 32}
nft: {credit: video, timesteps: 9, trained_share: 1.0, beta: 1.0, reference_penalty: 1.0e-4, background_anchor: 0.0}
evaluate_every: 50
evaluation_samples: 1
micro_batch: 1
gradient_checkpointing: true
checkpoint_every: 1
output: runs/paper/rl
