"""A sampled state as poses, and the vehicle model that accepts or rejects it."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from reindrive.traffic.observed import describe, shows
from reindrive.traffic.request import OFF_ROAD, Role
from reindrive.traffic.surroundings import EGO_SIZE_M, Surroundings
from reindrive.traffic.tracks import STEP_S, STEPS, TIMES_S, Array, ego_progress, headings, overlaps, track_of

MAX_ACCELERATION_MPS2, SLIDING_MPS2 = 9.0, 8.0
MAX_CURVATURE = {"pedestrian": np.inf, "cyclist": 0.6}
MAX_VEHICLE_CURVATURE = 0.3
"""Per metre."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """In route coordinates."""

    roles: tuple[Role, ...]
    sizes_m: Array
    """[A, 2]."""
    ego_m: Array
    """[T]."""
    poses: Array
    """[A, T, 3]."""

    @staticmethod
    def of(states: Array, roles: tuple[Role, ...], sizes_m: Array, around: Surroundings) -> "Outcome":
        poses = []
        for role, track in zip(roles, map(track_of, states[1:]), strict=False):
            min_mps = 0.5 if role.category == "pedestrian" else 1.0
            poses.append(np.c_[track, headings(track, role.manoeuvre == "reverse", min_mps)])
        return Outcome(roles, sizes_m, ego_progress(states[0], around.ego_m), np.stack(poses))

    def contacts(self) -> Array:
        """[A, T]: whether each actor touches the ego."""
        ego = np.c_[self.ego_m, np.zeros((STEPS, 2))]
        return overlaps(ego, EGO_SIZE_M, self.poses, self.sizes_m[:, None]).astype(float)

    def unrequested_collision(self) -> bool:
        """Of an actor with the ego or with the other."""
        pairs = combinations(zip(self.poses, self.sizes_m, strict=True), 2)
        with_ego = (met.any() and role.crash == "no" for role, met in zip(self.roles, self.contacts(), strict=True))
        return any(with_ego) or any(overlaps(*first, *second).any() for first, second in pairs)

    def seen(self, steps: int = STEPS) -> list[Role | None]:
        tracks = zip(self.roles, self.poses[:, :steps], strict=True)
        return [describe(role.category, poses, self.ego_m[:steps]) for role, poses in tracks]

    def as_asked(self, steps: int = STEPS) -> bool:
        """Within the first `steps`. A collision that is asked for must happen, and not in the first half second."""
        contacts = zip(self.roles, self.contacts()[:, :steps], strict=True)
        crashes = (met.argmax() >= 5 for role, met in contacts if role.crash == "yes")
        return all(crashes) and all(map(shows, self.roles, self.seen(steps)))

    def off_road(self, around: Surroundings) -> bool:
        for role, left in zip(self.roles, self.poses[..., 1], strict=True):
            limits = around.clear_m if role.manoeuvre in OFF_ROAD or role.category == "pedestrian" else around.edges_m
            if left.max() > limits[0] or -left.min() > limits[1]:
                return True
        return False

    def after_impact(self) -> "Outcome":
        """From its first contact the ego slides to a stop, and carries along whom it met."""
        contacts = self.contacts()
        if not contacts.any():
            return self
        step = max(int(contacts.any(0).argmax()), 1)
        struck, ego_m, poses = int(contacts[:, step].argmax()), self.ego_m.copy(), self.poses.copy()
        speed = max(ego_m[step] - ego_m[step - 1], 0) / STEP_S
        seconds = np.minimum(TIMES_S[: STEPS - step], speed / SLIDING_MPS2)
        slide = speed * seconds - SLIDING_MPS2 * seconds**2 / 2
        ego_m[step:] = ego_m[step] + slide
        poses[struck, step:] = poses[struck, step] + slide[:, None] * [1, 0, 0]
        return Outcome(self.roles, self.sizes_m, ego_m, poses)


def undrivable(category: str, poses: Array) -> str | None:
    """The limit that poses [T, 3] in the world break. Both are taken over 0.3 s, and curvature over 1 m at least."""
    xy, heading = poses[:, :2], poses[:, 2]
    if np.linalg.norm(xy[6:] - 2 * xy[3:-3] + xy[:-6], axis=1).max() > MAX_ACCELERATION_MPS2 * (3 * STEP_S) ** 2:
        return "acceleration"
    curvature = np.abs(heading[3:] - heading[:-3]) / np.linalg.norm(xy[3:] - xy[:-3], axis=1).clip(min=1)
    return "curvature" if curvature.max() > MAX_CURVATURE.get(category, MAX_VEHICLE_CURVATURE) else None
