# Preference triplets from the model that `sft --config paper` trains. Give --scenes.
model: runs/paper/sft
clip: {frames: 49, height: 480, width: 832}
solver_steps: 10
clips_per_scene: 2
crops_per_clip: 64
min_size_px: 32
recorded: false
wide_damage: false
micro_batch: 1
output: runs/paper/triplets
