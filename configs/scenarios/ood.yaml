# Twenty situations that ordinary logs lack, after those of ReinDriveGen. `--scenes` runs each on your own scenes.
# Edits take the length of the clip, windows are chosen by the scene, and `or new` adds an actor that the scene lacks.
scenarios:
  - name: spin-180
    scene: synthetic:300
    start: auto
    edits: [spin: {actor: nearest or new, degrees: 180}]
  - name: spin-135
    scene: synthetic:301
    start: auto
    edits: [spin: {actor: moving or nearest or new, degrees: -135}]
  - name: roll-35
    scene: synthetic:302
    start: auto
    edits: [roll: {actor: nearest or new, degrees: 35}]
  - name: rollover
    scene: synthetic:303
    start: auto
    edits: [rollover: {actor: lead or moving or new, degrees: 180}]
  - name: drift
    scene: synthetic:304
    start: auto
    edits: [drift: {actor: beside or lead or new, degrees: 45}]
  - name: sharp-left
    scene: synthetic:305
    start: auto
    edits: [turn: {actor: beside or lead or new, degrees: 70}]
  - name: sharp-right
    scene: synthetic:306
    start: auto
    edits: [turn: {actor: beside or lead or new, degrees: -70}]
  - name: lane-change
    scene: synthetic:307
    start: auto
    edits: [lane_change: {actor: lead or new, left_m: 3}]
  - name: cut-in
    scene: synthetic:308
    start: auto
    edits: [cut_in: {actor: beside or new}]
  - name: double-speed
    scene: synthetic:309
    start: auto
    edits: [speed: {actor: beside or lead or new, factor: 2}]
  - name: hard-braking
    scene: synthetic:310
    start: auto
    edits:
      - brake: {actor: lead or new}
      - brake: {actor: ego, start_s: 0.2}
  - name: head-on
    scene: synthetic:311
    start: auto
    edits: [head_on: {actor: oncoming or new, target: ego}]
  - name: rear-end
    scene: synthetic:312
    start: auto
    edits: [rear_end: {actor: ego, target: lead or new}]
  - name: jaywalk
    scene: synthetic:313
    start: auto
    edits: [jaywalk: {side: right}]
  - name: cyclist-crossing
    scene: synthetic:314
    start: auto
    edits: [cyclist_crossing: {side: left}]
  - name: cyclist-cut-in
    scene: synthetic:315
    start: auto
    edits:
      - add: {actor: rider, category: cyclist, forward_m: 9, left_m: -2.3, speed_mps: ego}
      - cut_in: {actor: rider}
  - name: ego-left
    scene: synthetic:316
    start: auto
    edits: [path: {actor: ego, relative_to: path, keyframes: [{left_m: 3, yaw_deg: 0}]}]
  - name: ego-right
    scene: synthetic:317
    start: auto
    edits: [path: {actor: ego, relative_to: path, keyframes: [{left_m: -2, yaw_deg: 0}]}]
  - name: ego-up
    scene: synthetic:318
    start: auto
    edits: [lift: {actor: ego, up_m: 2}]
  - name: ego-turn
    scene: synthetic:319
    start: auto
    edits: [turn: {actor: ego, degrees: 10}]
