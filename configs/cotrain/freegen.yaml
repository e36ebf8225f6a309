# A short co-training of the bundled weights. For your own drives give --scenes, and more steps.
scenes: [synthetic:10000-10001]
per_scene: 2
steps: 5
batch: 1
output: runs/freegen/cotrain
