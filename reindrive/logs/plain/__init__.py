"""The plain layout for in-house logs: a few CSV tables beside folders of images and sweeps."""
