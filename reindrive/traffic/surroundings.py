"""What the trajectory model knows of a scene: the ego's pace, the road's width and the recorded traffic."""

from dataclasses import dataclass

import numpy as np

from reindrive.traffic.tracks import STEPS, Array, rate

EGO_SIZE_M = np.array([4.6, 1.9])
MAX_TRAFFIC, TRAFFIC_FEATURES, ROAD_FEATURES = 8, 9, 14
MAX_CLEAR_M = 14.0


@dataclass(frozen=True, eq=False)
class Surroundings:
    """In route coordinates, from the centre of the ego at the start. Pairs are (left, right), both positive."""

    ego_m: Array
    """[T]: the ego's recorded progress."""
    lane_m: float
    edges_m: Array
    """To the edges of the road, with its shoulders."""
    clear_m: Array
    """To the nearest walls."""
    traffic: Array
    """[A, T, 3]: along, left and heading; NaN while absent."""
    sizes_m: Array
    """[A, 2]."""

    def road_features(self) -> Array:
        speeds = rate(self.ego_m)[::6] / 5 - 1
        return np.r_[speeds, (self.lane_m - 3.3) * 2, self.edges_m / 3 - 2, self.clear_m / 3 - 3]

    def nearest(self) -> Array:
        """The indices of the recorded actors that come nearest to a place ahead of the ego."""
        offset = self.traffic[..., :2] - np.c_[self.ego_m + 12, np.zeros(STEPS)]
        distance = np.nan_to_num(np.hypot(offset[..., 0], 4 * offset[..., 1]), nan=np.inf)
        return distance.min(1, initial=np.inf).argsort()[:MAX_TRAFFIC]

    def traffic_features(self) -> Array:
        """[MAX_TRAFFIC, features]: a flag, the size, and the place at the start, middle and end."""
        rows = np.zeros((MAX_TRAFFIC, TRAFFIC_FEATURES))
        for row, index in zip(rows, self.nearest(), strict=False):
            if len(seen := np.flatnonzero(np.isfinite(self.traffic[index, :, 0]))):
                places = self.traffic[index, seen[[0, len(seen) // 2, -1]], :2] / [20, 3]
                row[:] = np.r_[1, self.sizes_m[index] / 4, places.clip(-6, 6).ravel()]
        return rows
