"""The road, as far as a log without a map tells it: its height, what stands on it, and the ego's route along it."""

import math
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from reindrive.geometry import invert, transform, yaw_of
from reindrive.scene.clip import Shot
from reindrive.scene.scene import Actor, Points, Scene

CELL_M = 0.5
NEIGHBOURS = 32
STEEPEST = 0.15
"""Cells that stand above the ground nearby by more than this slope allows are roofs and treetops."""
OBSTACLE_M = (0.5, 1.6)
"""A point between these heights above the ground is in a vehicle's way."""
RUN_ON_M = 1000.0
DRIVEN_M, DRIVEN_AHEAD_M = 2.0, 4.0
"""The ground that the ego is known to have covered: to each side of its route, and past its last position."""


class Ground:
    """The lowest static point of each cell. A scene without static points is flat, at zero."""

    def __init__(self, xyz: Tensor) -> None:
        xyz = xyz if len(xyz) else torch.zeros(1, 3)
        keys, cell = _cell_keys(xyz).unique(return_inverse=True)
        floors = torch.zeros(len(keys)).scatter_reduce(0, cell, xyz[:, 2], "amin", include_self=False)
        centres = torch.zeros(len(keys), 2).index_add(0, cell, xyz[:, :2]) / cell.bincount()[:, None]
        self._tree, self._floors = KDTree(centres.numpy()), floors
        low = self._near_lowest(centres)
        self._tree, self._floors = KDTree(centres[low].numpy()), floors[low]
        above = xyz[:, 2] - self.height(centres)[cell]
        self._obstacles = keys[cell[(above > OBSTACLE_M[0]) & (above < OBSTACLE_M[1])].unique()]

    def height(self, xy: Tensor) -> Tensor:
        """[...] at [..., 2]. The lower third of the neighbours decides, which leaves out kerbs and verges."""
        _, index = self._tree.query(xy.numpy(), range(1, min(NEIGHBOURS, self._tree.n) + 1))
        return self._floors[index].quantile(0.3, dim=-1)

    def is_blocked(self, xy: Tensor) -> Tensor:
        return torch.isin(_cell_keys(xy), self._obstacles)

    def _near_lowest(self, centres: Tensor) -> Tensor:
        """Which cells lie on the ground, judged against the lowest cell of each coarse block around them."""
        _, block = _cell_keys(centres / 16).unique(return_inverse=True)
        order = self._floors.argsort(descending=True, stable=True)
        rank = (
            torch.zeros(int(block.max()) + 1).long().scatter_reduce(0, block[order], torch.arange(len(order)), "amax")
        )
        lowest = order[rank]
        distance, index = KDTree(centres[lowest].numpy()).query(centres.numpy(), range(1, min(9, len(lowest)) + 1))
        limits = self._floors[lowest][index] + 0.3 + STEEPEST * torch.from_numpy(distance).float()
        # Not the very lowest limit, since one reflection below the road would rule out all around it.
        return self._floors <= limits.quantile(0.25, dim=1)


_GROUNDS: WeakKeyDictionary[Points, Ground] = WeakKeyDictionary()


def ground_of(scene: Scene) -> Ground:
    """Built once per scene, since edits keep its static points."""
    if scene.static not in _GROUNDS:
        _GROUNDS[scene.static] = Ground(scene.static.xyz)
    return _GROUNDS[scene.static]


def _cell_keys(points: Tensor) -> Tensor:
    x, y = ((points[..., :2] / CELL_M).floor().long() + 2**24).unbind(-1)
    return x << 25 | y


@dataclass(frozen=True, eq=False)
class Route:
    """The ego's path, continued straight at both ends. A place is given by metres along it and to its left."""

    progress_m: Tensor
    """[T]: how far along the ego is at each frame."""
    knots_m: Tensor
    knot_xy: Tensor
    knot_heading: Tensor

    @staticmethod
    def of(scene: Scene) -> "Route":
        return Route.through(scene.world_from_ego[:, :2, 3], yaw_of(scene.world_from_ego))

    @staticmethod
    def through(xy: Tensor, heading_rad: Tensor) -> "Route":
        heading = unwrapped(heading_rad)
        progress = (xy.diff(dim=0, prepend=xy[:1]) * direction(heading)).sum(1).cumsum(0)
        # One knot per half metre gained, so that standing still and reversing add none.
        gained = (progress.cummax(0).values / 0.5).floor()
        kept = gained.diff(prepend=gained[:1] - 1).nonzero()[:, 0]
        kept = torch.cat([kept[:1], kept, kept[-1:]])
        beyond = torch.zeros(len(kept))
        beyond[0], beyond[-1] = -RUN_ON_M, RUN_ON_M
        knot_xy = xy[kept] + beyond[:, None] * direction(heading[kept])
        return Route(progress, progress[kept] + beyond, knot_xy, heading[kept])

    def heading(self, along_m: Tensor) -> Tensor:
        return interpolated(along_m, self.knots_m, self.knot_heading)

    def position(self, along_m: Tensor, left_m: Tensor | float = 0.0) -> Tensor:
        centre = torch.stack([interpolated(along_m, self.knots_m, column) for column in self.knot_xy.T], dim=-1)
        return centre + torch.as_tensor(left_m)[..., None] * direction(self.heading(along_m) + math.pi / 2)

    def locate(self, xy: Tensor, frame: int) -> tuple[Tensor, Tensor]:
        """Metres along and to the left, of places [N, 2] within 100 m of where the ego is at `frame`."""
        candidates = self.progress_m[frame] + torch.arange(-100, 100.0)
        along = candidates[(xy[:, None] - self.position(candidates)).norm(dim=-1).argmin(1)]
        ahead, left = turned(xy - self.position(along), -self.heading(along)).unbind(-1)
        return along + ahead, left


def obstructed(recorded: Scene, points: Tensor) -> Tensor:
    """[...] at [..., 2 or 3]. Where the ego drove is free: points there are of its bonnet, or of unlabelled traffic."""
    blocked = ground_of(recorded).is_blocked(points)
    if blocked.any():
        route = Route.of(recorded)
        driven = route.position(torch.arange(0, float(route.progress_m.max()) + DRIVEN_AHEAD_M))
        distance_m, _ = KDTree(driven.numpy()).query(points[blocked][:, :2].numpy())
        return blocked.masked_scatter(blocked, torch.from_numpy(distance_m > DRIVEN_M))
    return blocked


def clash(scene: Scene, shot: Shot, actor: Actor, recorded: Scene | None = None) -> float:
    """The share of the shot's frames in which the actor stands in another, or in the static world.

    Give `recorded` if an edit has moved the ego, since only its recorded route is known to be free.
    """
    grid = torch.cartesian_prod(torch.linspace(-0.4, 0.4, 5), torch.linspace(-0.35, 0.35, 3), torch.zeros(1))
    points = transform(actor.world_from_box[shot.window], grid * actor.size_m)
    hit = obstructed(recorded or scene, points).float().mean(1) > 0.1
    if others := [other for other in scene.actors if other.id != actor.id]:
        size_m, world_from_box, present = shot.stacked(others)
        inside = transform(invert(world_from_box), points[:, None])[..., :2].abs() < size_m[:, None, :2] / 2
        hit |= (inside.all(-1).any(-1) & present).any(1)
    return float((hit & actor.present[shot.window]).float().mean())


def direction(heading_rad: Tensor) -> Tensor:
    return torch.stack([heading_rad.cos(), heading_rad.sin()], dim=-1)


def turned(xy: Tensor, angle_rad: Tensor) -> Tensor:
    """Vectors [..., 2], turned to the left."""
    return xy[..., :1] * direction(angle_rad) + xy[..., 1:] * direction(angle_rad + math.pi / 2)


def wrapped(angle_rad: Tensor) -> Tensor:
    return (angle_rad + math.pi) % (2 * math.pi) - math.pi


def unwrapped(angle_rad: Tensor) -> Tensor:
    return torch.from_numpy(np.unwrap(angle_rad.numpy())).float()


def interpolated(wanted: Tensor, known: Tensor, values: Tensor) -> Tensor:
    """Linear, and held beyond the ends."""
    return torch.as_tensor(np.interp(wanted.numpy(), known.numpy(), values.numpy())).float()
