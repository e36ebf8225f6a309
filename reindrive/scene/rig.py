"""Which way each camera looks, and which cameras are neighbours."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from reindrive.geometry import Camera

NOBODY = -1
MAX_GAP_DEG = 15.0
"""Cameras with a wider blind angle between them are not neighbours."""


@dataclass(frozen=True)
class Rig:
    yaws_deg: tuple[float, ...]
    """To the left of straight ahead."""
    neighbours: tuple[tuple[int, int], ...]
    """The view to the left and the view to the right of each, or `NOBODY`. Waymo's five cameras form no ring."""

    @staticmethod
    def of(cameras: Iterable[Camera]) -> "Rig":
        cameras = list(cameras)
        yaws = [math.degrees(math.atan2(c.ego_from_camera[1, 2], c.ego_from_camera[0, 2])) for c in cameras]
        halves = [math.degrees(math.atan(c.width / 2 / c.fx)) for c in cameras]

        def beside(view: int, side: int) -> int:
            turns = {other: (side * (yaw - yaws[view])) % 360 for other, yaw in enumerate(yaws) if other != view}
            near = [other for other, turn in turns.items() if turn < halves[view] + halves[other] + MAX_GAP_DEG]
            return min(near, key=turns.__getitem__, default=NOBODY)

        return Rig(tuple(round(yaw, 1) for yaw in yaws), tuple((beside(n, 1), beside(n, -1)) for n in range(len(yaws))))

    def indices_among(self, yaws_deg: Sequence[float]) -> list[int]:
        """For each view, which of another rig's cameras looks most nearly its way."""
        off = [[abs((own - yaw + 180) % 360 - 180) for yaw in yaws_deg] for own in self.yaws_deg]
        return [row.index(min(row)) for row in off]

    @property
    def left_to_right(self) -> list[int]:
        """The views in the order of a panorama."""
        return sorted(range(len(self.yaws_deg)), key=lambda view: (170 - self.yaws_deg[view]) % 360)
