"""Range images as points. A row is a beam, from the top down; columns turn clockwise from straight behind."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reindrive.logs.assembly import Array, moved

TOP = 1
"""The roof LiDAR, which alone has a pose for each pixel."""


@dataclass(frozen=True, eq=False)
class Laser:
    ego_from_laser: Array
    inclinations: Sequence[float]
    """Of each beam, from the bottom up; empty if the beams are spread evenly between the limits."""
    lowest: float
    highest: float

    def points(self, range_image: Array, pixel_poses: Array | None, world_from_ego: Array) -> Array:
        """The returns of an image [H, W, C], as float32 [N, 3] in the frame's ego frame.

        `pixel_poses` [H, W, 6] holds the roll, pitch, yaw and position of the ego in the world as each pixel was taken.
        """
        height, width, _ = range_image.shape
        even = self.lowest + (np.arange(height) + 0.5) / height * (self.highest - self.lowest)
        inclination = (np.reshape(self.inclinations, height) if len(self.inclinations) else even)[::-1, None]
        # Columns are counted from the ego's heading, not the laser's.
        mounting_yaw = np.arctan2(self.ego_from_laser[1, 0], self.ego_from_laser[0, 0])
        azimuth = np.pi * (1 - 2 * (np.arange(width) + 0.5) / width) - mounting_yaw
        ranges = range_image[..., 0].ravel()
        hit = np.flatnonzero(ranges > 0)
        level = np.cos(inclination)
        rays = level * np.cos(azimuth), level * np.sin(azimuth), np.sin(inclination).repeat(width, axis=1)
        points = np.stack([axis.ravel()[hit] * ranges[hit] for axis in rays], axis=1, dtype=np.float32)
        points = moved(self.ego_from_laser, points)
        if pixel_poses is None:
            return points
        return _at_frame_time(points, pixel_poses.reshape(height * width, 6).take(hit, axis=0), world_from_ego)


def _at_frame_time(points: Array, poses: Array, world_from_ego: Array) -> Array:
    axes = list(points.T)
    for axis, angle in enumerate(np.ascontiguousarray(poses[:, :3].T)):
        i, j, cos, sin = (axis + 1) % 3, (axis + 2) % 3, np.cos(angle), np.sin(angle)
        axes[i], axes[j] = cos * axes[i] - sin * axes[j], sin * axes[i] + cos * axes[j]
    # The world's origin can be tens of kilometres away, so subtract in float64 before anything is added.
    offsets = (poses[:, 3:] - world_from_ego[:3, 3]).astype(np.float32)
    return (np.stack(axes, axis=1) + offsets) @ np.linalg.inv(world_from_ego[:3, :3]).T.astype(np.float32)
