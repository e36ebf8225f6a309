"""Route coordinates: metres along the ego's route and to its left."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from reindrive.scene.newcomers import LANE_M
from reindrive.scene.road import Route
from reindrive.traffic.surroundings import MAX_CLEAR_M
from reindrive.traffic.tracks import Array

SHOULDER_M, MIN_EDGE_M, UNMAPPED_EDGE_M = 2.2, 3.8, 7.5


@dataclass(frozen=True, eq=False)
class CentreLine:
    """A route without the wobbles of its driver, which an actor in another lane or at another speed would magnify."""

    along_m: Array
    xy: Array
    heading: Array

    @staticmethod
    def of(route: Route, origin_m: float, length_m: float) -> "CentreLine":
        along_m = np.arange(-60, length_m + 160, 0.5)
        xy = route.position(torch.from_numpy(origin_m + along_m).float()).double().numpy()
        along_m, xy = along_m[30:-30], gaussian_filter1d(xy, 6, axis=0)[30:-30]
        dx, dy = np.gradient(xy, axis=0).T
        return CentreLine(along_m, xy, np.unwrap(np.arctan2(dy, dx)))

    def to_world(self, poses: Array) -> Array:
        """Poses [..., 3] of along, left and heading. Beyond its ends the line runs straight on."""
        along, left, heading = np.moveaxis(poses, -1, 0)
        x, y, own = (np.interp(along, self.along_m, column) for column in (*self.xy.T, self.heading))
        beyond, cos, sin = along - along.clip(*self.along_m[[0, -1]]), np.cos(own), np.sin(own)
        return np.stack([x + beyond * cos - left * sin, y + beyond * sin + left * cos, own + heading], axis=-1)

    def from_world(self, poses: Array) -> Array:
        """The reverse. NaN stays NaN."""
        nearest = KDTree(self.xy).query(np.nan_to_num(poses[..., :2]))[1]
        (dx, dy), own = np.moveaxis(poses[..., :2] - self.xy[nearest], -1, 0), self.heading[nearest]
        cos, sin = np.cos(own), np.sin(own)
        return np.stack([self.along_m[nearest] + dx * cos + dy * sin, dy * cos - dx * sin, poses[..., 2] - own], -1)

    def road(self, lines: list[Array], clear_m: Array) -> tuple[float, Array]:
        """The lane's width and the road's edges, from where map lines [N, 2] cross the route's normals."""
        offsets = []
        for line in lines:
            steps = np.linspace(0, len(line) - 1, max(len(line), 64))
            dense = np.stack([np.interp(steps, np.arange(len(line)), column) for column in line.T], axis=1)
            along, left, _ = self.from_world(np.c_[dense, 0 * steps]).T
            near = (along > 0) & (along < 40) & (np.abs(left) < MAX_CLEAR_M)
            if near.any() and np.ptp(along[near]) > max(2, 4 * np.ptp(left[near])):
                offsets.append(float(np.median(left[near])))
        sides = [[sign * offset for offset in offsets if sign * offset > 0.5] for sign in (1, -1)]
        lane_m = sum(min(side, default=np.inf) for side in sides)
        edges = np.array([max(side) + SHOULDER_M if side else UNMAPPED_EDGE_M for side in sides])
        return lane_m if 2.8 < lane_m < 3.9 else LANE_M, np.minimum(edges, clear_m).clip(MIN_EDGE_M, 12)
