"""Recorded traffic makes room for a scenario. Each actor keeps its own path, and changes its speed or its start."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from scipy.interpolate import make_interp_spline

from reindrive.traffic.outcome import Outcome
from reindrive.traffic.site import Site
from reindrive.traffic.surroundings import EGO_SIZE_M
from reindrive.traffic.tracks import STEPS, TIMES_S, Array, overlaps, rate, travelled

CLEARANCE_M = np.array([1.0, 0.3])
"""Added to the length and width of a box that an actor is to stay clear of."""
OFFSETS_M = np.r_[0, np.outer([2, 4, 6, 9, 12, 15, 19, 24, 30, 38], [1, -1]).ravel()]
ACCELERATIONS_MPS2 = (0, -1, -2.5, -5, 1, 2.5)
ROAD_USERS = ("pedestrian", "cyclist", "motorcycle")
JUMP_COST, PUSH_COST, REMOVAL_COST = 10.0, 8.0, 100.0
"""In metres of mean displacement. Another start costs more than braking, as the reference image shows the old."""


@dataclass(frozen=True, eq=False)
class Detour:
    poses: Array
    """[T, 3] in the world."""
    offset_m: float
    """How far along its path it starts from its recorded place."""
    cost: float


@dataclass(frozen=True, eq=False)
class Room:
    moved: dict[str, Detour]
    removed: list[str]
    """Those for which no way was found."""

    @property
    def cost(self) -> float:
        return sum(detour.cost for detour in self.moved.values()) + REMOVAL_COST * len(self.removed)


class Traffic:
    def __init__(self, site: Site) -> None:
        self.site, self.sizes_m = site, site.around.sizes_m
        self._detours, self._pushed = cache(self._all_detours), cache(self._others_met)
        self._met_before = self._meeting(site.ego_poses(site.around.ego_m, site.centre_m), EGO_SIZE_M)

    def in_the_way(self, outcome: Outcome) -> list[int]:
        """The recorded actors that the new ones would meet, or that would run into the ego once it has slowed."""
        ego, *added = (self._meeting(*body) for body in self._bodies(outcome))
        return [int(index) for index in np.flatnonzero(np.any([ego > self._met_before, *added], axis=0))]

    def make_room(self, outcome: Outcome) -> Room:
        """One by one, each takes its cheapest way past those that are settled. Whom it then meets must move too."""
        settled, waiting, room = self._bodies(outcome), self.in_the_way(outcome), Room({}, [])
        for index in waiting:
            name = self.site.scene.actors[index].id
            if (way := self._cheapest(index, settled, waiting, outcome)) is None:
                room.removed.append(name)
                continue
            poses, _, offsets_m, costs = self._detours(index)
            room.moved[name] = Detour(poses[way], float(offsets_m[way]), float(costs[way]))
            settled.append((poses[way], self.sizes_m[index]))
            waiting += sorted(self._pushed(index, way) - set(waiting))  # type: ignore[operator]
        return room

    def _cheapest(
        self, index: int, settled: list[tuple[Array, Array]], waiting: list[int], outcome: Outcome
    ) -> int | None:
        actor = self.site.scene.actors[index]
        if not actor.is_vehicle and actor.category not in ROAD_USERS:
            return None
        poses, on_route, _, costs = self._detours(index)
        along, left, first = on_route[..., 0], on_route[..., 1], outcome.poses[0]
        hides = (along > outcome.ego_m) & (along < first[:, 0]) & (np.abs(left) < 1.5) & (np.abs(first[:, 1]) < 1.5)
        ways = np.flatnonzero(~hides.any(1))
        for other, size_m in settled:
            ways = ways[~overlaps(other, size_m + CLEARANCE_M, poses[ways], self.sizes_m[index]).any(1)]
        best, least = None, np.inf
        for way in ways.tolist():
            if costs[way] >= least:
                break
            pushed = self._pushed(index, way)
            if pushed is not None and (cost := costs[way] + PUSH_COST * len(pushed - set(waiting))) < least:
                best, least = way, cost
        return best

    def _bodies(self, outcome: Outcome) -> list[tuple[Array, Array]]:
        """The poses and size of the ego and of each new actor."""
        ego = self.site.ego_poses(outcome.ego_m, self.site.centre_m), EGO_SIZE_M
        return [ego, *zip(self.site.actor_poses(outcome), outcome.sizes_m, strict=True)]

    def _meeting(self, poses: Array, size_m: Array, clearance_m: float = 0.3) -> Array:
        return np.asarray(overlaps(poses, size_m + clearance_m, self.site.traffic, self.sizes_m[:, None]).any(1))

    def _others_met(self, index: int, way: int) -> frozenset[int] | None:
        """None if the way leads into the static world."""
        poses, size_m = self._detours(index)[0][way], self.sizes_m[index]
        if self.site.blocked(poses, size_m):
            return None
        return frozenset(np.flatnonzero(self._meeting(poses, size_m)).tolist()) - {index}

    def _all_detours(self, index: int) -> tuple[Array, Array, Array, Array]:
        """Cheapest first: poses [N, T, 3] in the world and on the route, offsets [N] and costs [N]."""
        track = self.site.around.traffic[index]
        seen = np.flatnonzero(np.isfinite(track[:, 0]))
        heading = np.interp(TIMES_S, TIMES_S[seen], np.unwrap(track[seen, 2]))
        xy = make_interp_spline(TIMES_S[seen], track[seen, :2], k=min(len(seen) - 1, 1))(TIMES_S)
        speed = (rate(xy) * np.c_[np.cos(heading), np.sin(heading)]).sum(1).clip(min=0)
        recorded_m, fast = travelled(speed), speed.mean() > 2.5
        # Beyond its ends a path follows the route if it roughly did, and otherwise runs straight on.
        ends = heading[[0, -1]]
        ends = np.where(np.abs(np.sin(ends)) < 0.4, np.round(ends / np.pi) * np.pi, ends)
        beyond = xy[[0, -1]] + 200 * np.c_[np.cos(ends), np.sin(ends)] * [[-1], [1]]
        knots_m = np.r_[-200, recorded_m + 1e-6 * np.arange(STEPS), recorded_m[-1] + 200]
        path = np.c_[np.r_[beyond[:1], xy, beyond[1:]], np.pad(heading, 1, "edge")]
        changes = [own for own in ACCELERATIONS_MPS2 if own <= 0 or fast]
        offsets_m, changes_mps2 = np.array(list(product(OFFSETS_M, changes if speed.mean() > 0.5 else [0]))).T
        progress_m = offsets_m[:, None] + travelled((speed + changes_mps2[:, None] * TIMES_S).clip(min=0))
        costs = np.abs(progress_m - recorded_m).mean(1) + np.abs(offsets_m) + JUMP_COST * (offsets_m != 0)
        order = costs.argsort(kind="stable")
        on_route = np.stack([np.interp(progress_m[order], knots_m, column) for column in path.T], axis=-1)
        return self.site.line.to_world(on_route), on_route, offsets_m[order], costs[order]
