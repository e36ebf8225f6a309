# The set of `rl --config freegen`: the ego stands 2 to 4 m aside, and sees sides of vehicles that no camera recorded.
# No bundled model was trained on any of these scenes, and RL never trains on the held-out ones.
scenarios:
  - {name: left, scene: 'synthetic:0-9', start: auto, edits: [shift: {actor: ego, left_m: [2, 4], duration_s: 0}]}
  - {name: right, scene: 'synthetic:10-19', start: auto, edits: [shift: {actor: ego, left_m: [-4, -2], duration_s: 0}]}
  - {name: held-out-left, scene: 'synthetic:100-105', start: auto, held_out: true, edits: [shift: {actor: ego, left_m: 3, duration_s: 0}]}
  - {name: held-out-right, scene: 'synthetic:106-111', start: auto, held_out: true, edits: [shift: {actor: ego, left_m: -3, duration_s: 0}]}
