# DiffusionNFT's reference recipe on the bundled model: the baseline of `reindrive bench`.
solver_steps: 10
learning_rate: 3.0e-4
adam_epsilon: 1.0e-8
nft: {credit: video, timesteps: 9, trained_share: 1.0, reference_penalty: 1.0e-4, background_anchor: 0.0}
output: runs/reference
