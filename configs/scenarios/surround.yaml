# One street that no bundled model was trained on, with a ring of six cameras. The prompt alone sets the weather.
scenarios:
  - name: day
    scene: synthetic:3+ring
    start: 10
  - name: night
    scene: synthetic:3+ring
    start: 10
    prompt: A realistic autonomous driving scene. Night.
  - name: snow-shifted
    scene: synthetic:3+ring
    start: 10
    prompt: Snowy weather. Heavy snow.
    edits:
      - shift: {actor: beside, left_m: 1.5}
