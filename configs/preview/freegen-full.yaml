# The Gaussians of `cotrain --config freegen-full`. Give --scenarios and --output.
reconstruction: runs/freegen-full/cotrain
depth: depth-anything/Depth-Anything-V2-Metric-Outdoor-Large-hf
clip: {frames: 9, height: 432, width: 768}
