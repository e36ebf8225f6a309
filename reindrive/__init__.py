"""Reinforcement post-training of driving video diffusion on edited 3D scenes."""

__version__ = "0.1.0"
