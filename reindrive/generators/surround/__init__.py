"""Stable Diffusion with a ControlNet, made to draw all cameras at once: Panacea and FrozenDrive."""
