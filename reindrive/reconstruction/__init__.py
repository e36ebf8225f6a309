"""Posed images with metric depth become 3D Gaussians in one pass, with no optimisation for a scene."""
