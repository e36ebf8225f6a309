"""Poses, cameras and visibility. A transform is named by both frames, as in `world_from_camera`."""

from reindrive.geometry.camera import Camera
from reindrive.geometry.poses import box_corners, invert, pose, rotation_about, transform, yaw_of
from reindrive.geometry.zbuffer import z_buffer

__all__ = ["Camera", "box_corners", "invert", "pose", "rotation_about", "transform", "yaw_of", "z_buffer"]
