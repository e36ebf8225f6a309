"""Text to traffic: a reader of sentences, a diffusion model of trajectories, their data and their checks."""
