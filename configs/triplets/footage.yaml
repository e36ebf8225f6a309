# The triplets of the bundled `footage` judge. Give --footage and --held_out; see docs/judge.md.
frames_per_video: 14
variants: 28
min_size_px: 28
output: runs/footage/triplets
