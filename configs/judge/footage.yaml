# The bundled `footage` judge, from the triplets of `triplets --config footage`.
triplets: [runs/footage/triplets]
architecture:
  crop_px: 112
  layers: [5, 8, 11]  # block 2 learns one camera's sharpness, and fails on another's
steps: 600
output: runs/footage/judge
