"""A scene as the place where sampled traffic is put: its route coordinates, and what stands in the way there."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from reindrive.scene.clip import Unsuitable
from reindrive.scene.edits.motion import resampled, xy_of
from reindrive.scene.newcomers import LANE_M
from reindrive.scene.road import Route, ground_of, obstructed
from reindrive.scene.scene import Actor, Scene
from reindrive.traffic.outcome import Outcome, undrivable
from reindrive.traffic.surroundings import EGO_SIZE_M, MAX_CLEAR_M, Surroundings
from reindrive.traffic.tracks import STEP_S, STEPS, TIMES_S, Array, headings, overlaps, rate

SHOULDER_M, MIN_EDGE_M, UNMAPPED_EDGE_M = 2.2, 3.8, 7.5
MIN_SECONDS = 4.0
CLEARANCE_M = 0.3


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
        """Poses [..., 3] of along, left and heading."""
        along, left, heading = np.moveaxis(poses, -1, 0)
        x, y, own = (np.interp(along, self.along_m, column) for column in (*self.xy.T, self.heading))
        return np.stack([x - left * np.sin(own), y + left * np.cos(own), own + heading], axis=-1)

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


class Site:
    def __init__(self, scene: Scene, start: int) -> None:
        if not 0 <= start < scene.frames or scene.times_s[-1] - scene.times_s[start] < MIN_SECONDS:
            raise Unsuitable(
                f"a scenario needs {MIN_SECONDS:g} s of scene after frame {start}, and this one lasts "
                f"{float(scene.times_s[-1]):.1f} s in all; lower --start or give a longer scene."
            )
        self.scene, self.start, self.route = scene, start, Route.of(scene)
        self.times_s = torch.from_numpy(TIMES_S).float() + scene.times_s[start]
        self.shown_steps = int((self.times_s < scene.times_s[-1] + STEP_S / 2).sum())
        progress = resampled(self.times_s, scene.times_s, self.route.progress_m).double().numpy()
        self.origin_m, ego_m = float(progress[0]), np.maximum.accumulate(progress - progress[0])
        self.centre_m = ego_centre_m(scene)
        self.line = CentreLine.of(self.route, self.origin_m + self.centre_m, ego_m[-1])
        self.traffic = np.array([self._poses(actor) for actor in scene.actors]).reshape(-1, STEPS, 3)
        sizes_m = np.array([actor.size_m[:2].tolist() for actor in scene.actors]).reshape(-1, 2)
        clear_m = self._clear_m()
        lane_m, edges_m = self.line.road([line[:, :2].numpy() for line in scene.map_lines], clear_m)
        self.around = Surroundings(ego_m, lane_m, edges_m, clear_m, self.line.from_world(self.traffic), sizes_m)

    def ego_poses(self, ego_m: Array, ahead_m: float = 0.0) -> Array:
        """[T, 3] in the world, of the ego's origin or of a point ahead of it."""
        along = torch.from_numpy(self.origin_m + ahead_m + ego_m).float()
        return torch.cat([self.route.position(along), self.route.heading(along)[:, None]], dim=1).double().numpy()

    def actor_poses(self, outcome: Outcome) -> Array:
        """[A, T, 3] in the world. An actor that moves faces where it goes there."""
        poses = self.line.to_world(outcome.poses)
        for role, own in zip(outcome.roles, poses, strict=True):
            if np.linalg.norm(rate(own[:, :2]), axis=1).min() > 1.5:
                own[:, 2] = headings(own[:, :2], role.manoeuvre == "reverse")
        return poses

    def infeasible(self, outcome: Outcome) -> str | None:
        """The limit of the vehicle model that it breaks, if any."""
        poses = self.actor_poses(outcome)
        drivers = [(role.category, own) for role, own in zip(outcome.roles, poses, strict=True)]
        if outcome.ego_m is not self.around.ego_m:
            drivers.append(("car", np.c_[outcome.ego_m, np.zeros((STEPS, 2))]))
        if broken := next(filter(None, (undrivable(*driver) for driver in drivers)), None):
            return broken
        blocked = any(self._blocked(own, size) for own, size in zip(poses, outcome.sizes_m, strict=True))
        return "leaving the road" if blocked or outcome.off_road(self.around) else None

    def collides(self, outcome: Outcome) -> bool:
        """Without being asked to. The ego is also tested where it really is, off the centre line."""
        ego = self.ego_poses(outcome.ego_m, self.centre_m)
        met = overlaps(ego, EGO_SIZE_M, self.actor_poses(outcome), outcome.sizes_m[:, None]).any(1)
        return outcome.unrequested_collision() or bool(
            np.any(met & np.array([role.crash == "no" for role in outcome.roles]))
        )

    def fault(self, outcome: Outcome) -> str | None:
        """Why a sample is rejected. The slide after a collision that was asked for must not cause another."""
        if not outcome.as_asked(self.shown_steps):
            return "not the manoeuvre asked for"
        return "a collision" if any(map(self.collides, (outcome, outcome.after_impact()))) else self.infeasible(outcome)

    def displaced(self, outcome: Outcome) -> list[str]:
        """The recorded actors that the new ones would meet, or that would run into the ego once it has slowed."""
        sizes_m = self.around.sizes_m[:, None]

        def meets(poses: Array, size_m: Array) -> Array:
            return np.asarray(overlaps(poses, size_m + CLEARANCE_M, self.traffic, sizes_m).any(1))

        now, before = (meets(self.ego_poses(m, self.centre_m), EGO_SIZE_M) for m in (outcome.ego_m, self.around.ego_m))
        met = np.any([now > before, *map(meets, self.actor_poses(outcome), outcome.sizes_m)], axis=0)
        return [actor.id for actor, gone in zip(self.scene.actors, met, strict=True) if gone]

    def _poses(self, actor: Actor) -> Array:
        frames = (self.times_s[:, None] - self.scene.times_s).abs().argmin(1)
        poses = torch.cat([xy_of(actor), actor.course_rad[:, None]], dim=1)
        return poses.where(actor.present[:, None], torch.nan)[frames].double().numpy()

    def _clear_m(self) -> Array:
        """A wall stands along a quarter of the road ahead at least; a post or a tree does not."""
        out = np.arange(MIN_EDGE_M, MAX_CLEAR_M, 0.4)
        grid = np.stack(np.meshgrid(np.arange(6.0, 40), [1, -1], out, indexing="ij"))
        places = self.line.to_world(np.stack([grid[0], grid[1] * grid[2], 0 * grid[0]], axis=-1))
        blocked = ground_of(self.scene).is_blocked(torch.from_numpy(places[..., :2])).numpy()
        return np.quantile(np.where(blocked.any(2), out[blocked.argmax(2)], MAX_CLEAR_M), 0.25, axis=0)

    def _blocked(self, poses: Array, size_m: Array) -> bool:
        ahead, aside = (np.mgrid[-0.4:0.4:5j, -0.35:0.35:3j].reshape(2, -1).T * size_m).T
        x, y, heading = poses.T[..., None]
        cos, sin = np.cos(heading), np.sin(heading)
        points = np.stack([x + ahead * cos - aside * sin, y + ahead * sin + aside * cos], axis=-1)
        return bool((obstructed(self.scene, torch.from_numpy(points)).numpy().mean(1) > 0.1).any())


def ego_centre_m(scene: Scene) -> float:
    """Ahead of its origin. Its front is taken to be 2 m ahead of its foremost camera."""
    return max(float(camera.ego_from_camera[0, 3]) for camera in scene.cameras.values()) + 2 - EGO_SIZE_M[0] / 2
