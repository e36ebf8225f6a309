# A short fine-tuning of the bundled model of Gaussians. For your own drives give --scenes, and more steps and clips.
model: freegen
reconstruction: nano
scenes: [synthetic:10000-10001]
clips: {per_scene: 2, variants: 1}
learning_rate: 1.0e-4
steps: 20
batch: 4
output: runs/freegen/sft
