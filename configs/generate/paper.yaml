# Videos from the model that `sft --config paper` trains. Give --scenarios and --output, and --adapter after RL.
model: runs/paper/sft
clip: {frames: 49, height: 480, width: 832}
solver_steps: 10
