"""The supervised stage: flow matching from pseudo-images to the recorded video."""
