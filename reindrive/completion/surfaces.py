"""A vehicle's outer surface, and the part of it that a sensor sees."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from reindrive.completion.clouds import area_vectors, spread_over
from reindrive.config.seeds import seeded
from reindrive.geometry import Camera, z_buffer

SURFACE_POINTS = 8192
POINTS_PER_M2, MAX_CANDIDATES = 900, 400_000
OUTSIDE = normalize(
    torch.tensor(
        [d for d in torch.cartesian_prod(*[torch.tensor([-1.0, 0, 1])] * 3).tolist() if sum(map(abs, d)) in (1, 3)]
    )
)
"""Directions to the faces and corners of a cube."""


@dataclass(frozen=True, eq=False)
class Surface:
    """Points in random order, in metres in the frame of their tight box."""

    xyz: Tensor
    normal: Tensor
    """Outward."""
    size_m: Tensor

    @staticmethod
    def of(triangles: Tensor) -> "Surface":
        """What can be seen of a mesh from outside. Seats, engines and the winding of its faces do not matter."""
        low, high = triangles.flatten(0, 1).aminmax(dim=0)
        areas = area_vectors(triangles)
        count = min(max(int(areas.norm(dim=1).sum() * POINTS_PER_M2), 4 * SURFACE_POINTS), MAX_CANDIDATES)
        xyz, which = spread_over(triangles - (low + high) / 2, count)
        normal, facing = normalize(areas)[which], torch.zeros(count)
        for direction in OUTSIDE:
            facing += _in_front(xyz, 50 * direction, cell_m=0.03, slack_m=0.06) * (normal @ direction)
        outer = facing.nonzero()[:, 0]
        kept = outer[resampled(len(outer), SURFACE_POINTS, seeded("surface"))]
        return Surface(xyz[kept], normal[kept] * facing[kept, None].sign(), high - low)

    def seen_from(self, sensor: Tensor) -> Tensor:
        """bool [N]: the points in view of a sensor at this position."""
        facing = ((sensor - self.xyz) * self.normal).sum(1) > 0
        return facing & _in_front(self.xyz, sensor, cell_m=0.06, slack_m=0.5)

    def sensor_at(self, azimuth_rad: float, range_m: float, height_m: float) -> Tensor:
        """A position at a height above the road."""
        across = (range_m * math.cos(azimuth_rad), range_m * math.sin(azimuth_rad))
        return torch.tensor([*across, height_m - float(self.size_m[2]) / 2])


def resampled(available: int, count: int, generator: torch.Generator) -> Tensor:
    """`count` indices in random order, which repeat only if too few are available."""
    return torch.randperm(available, generator=generator)[torch.arange(count) % available]


def _in_front(xyz: Tensor, sensor: Tensor, cell_m: float, slack_m: float) -> Tensor:
    """bool [N]: the points at most `slack_m` behind the nearest one in their direction."""
    range_m = float(sensor.norm())
    forward = -sensor / range_m
    right = normalize(torch.linalg.cross(forward, torch.tensor([0.01, 0.02, 1.0])), dim=0)
    points = (xyz - sensor) @ torch.stack([right, torch.linalg.cross(forward, right), forward], dim=1)
    focal_px = range_m / cell_m
    across, down = ((points[:, :2] / points[:, 2:]).abs().amax(0) * focal_px + 2).clamp(max=512).int().tolist()
    camera = Camera(2 * down, 2 * across, focal_px, focal_px, across, down, torch.eye(4))
    index, row, column = camera.locate(points)
    seen = torch.zeros(len(xyz), dtype=torch.bool)
    seen[index] = points[index, 2] <= z_buffer(camera, points, 1.5)[1][row, column] + slack_m
    return seen
