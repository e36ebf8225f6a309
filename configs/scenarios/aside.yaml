# Three new paths for the ego, which Gaussians can show. With --scenes they run on your own logs.
scenarios:
  - {name: left-2m, scene: 'synthetic:7', edits: [shift: {actor: ego, left_m: 2, duration_s: 0}]}
  - {name: right-1m, scene: 'synthetic:7', edits: [shift: {actor: ego, left_m: -1, duration_s: 0}]}
  - {name: swerve-left, scene: 'synthetic:7', edits: [shift: {actor: ego, left_m: 3}]}
