"""Whether two pictures give one place the same colour: overlapping cameras, and successive frames."""

from collections.abc import Sequence

import torch
from torch import Tensor

from reindrive.geometry import transform
from reindrive.render import Rendering
from reindrive.render.points import NOBODY
from reindrive.scene import Scene, Shot
from reindrive.scene.rig import Rig

SAME_DEPTH = 0.05
Picture = tuple[int, int]
"""A frame of the clip, and a view."""


class Places:
    """Pairs of pixels [M, 2] that show one point, by the LiDAR's depth. Each is an index into a flat [T, V, H, W]."""

    def __init__(self, scene: Scene, shots: Sequence[Shot], renderings: Sequence[Rendering]) -> None:
        self.scene, self.shots, self.renderings = scene, shots, renderings
        self.pictures = [(frame, view) for frame in range(len(shots[0].frames)) for view in range(len(shots))]

    def across_views(self) -> Tensor:
        left = [pair[0] for pair in Rig.of(shot.camera for shot in self.shots).neighbours]
        return _joined([self._pairs((f, view), (f, left[view])) for f, view in self.pictures if left[view] >= 0])

    def across_frames(self) -> Tensor:
        """Of the static world only."""
        return _joined([self._pairs((frame - 1, view), (frame, view)) for frame, view in self.pictures if frame])

    def _pairs(self, one: Picture, other: Picture) -> Tensor:
        (shot, rendering), (target, seen) = ((self.shots[view], self.renderings[view]) for _, view in (one, other))
        depth, camera = rendering.depth_m[one[0]], shot.camera
        usable = depth.isfinite() & ((rendering.actor[one[0]] == NOBODY) | (one[0] == other[0]))
        row, column = usable.nonzero().unbind(1)
        right, down = (column + 0.5 - camera.cx) / camera.fx, (row + 0.5 - camera.cy) / camera.fy
        points = torch.stack([right, down, torch.ones_like(down)], dim=1) * depth[usable][:, None]
        world = transform(self.scene.world_from_camera(shot.camera_name, shot.frames[one[0]]), points)
        points = transform(self.scene.camera_from_world(target.camera_name, target.frames[other[0]]), world)
        index, to_row, to_column = target.camera.locate(points)
        same = (seen.depth_m[other[0], to_row, to_column] / points[index, 2] - 1).abs() < SAME_DEPTH
        ends = [self._flat(one, row[index], column[index]), self._flat(other, to_row, to_column)]
        return torch.stack(ends, dim=1)[same]

    def _flat(self, picture: Picture, row: Tensor, column: Tensor) -> Tensor:
        camera = self.shots[0].camera
        return ((picture[0] * len(self.shots) + picture[1]) * camera.height + row) * camera.width + column


def disagreement(videos: Tensor, pairs: Tensor) -> float:
    """The mean difference, in levels of 255, between the paired pixels of uint8 [T, V, H, W, 3]."""
    one, other = videos.reshape(-1, 3)[pairs].float().unbind(1)
    return float((one - other).abs().mean())


def _joined(parts: list[Tensor]) -> Tensor:
    return torch.cat([torch.zeros(0, 2).long(), *parts])
