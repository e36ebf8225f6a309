"""A scene as the place where sampled traffic is put: its route coordinates, and what stands in the way there."""

import numpy as np
import torch

from reindrive.scene.clip import Unsuitable
from reindrive.scene.edits.motion import resampled, xy_of
from reindrive.scene.road import Route, ground_of, obstructed
from reindrive.scene.scene import Actor, Scene
from reindrive.traffic.centre_line import MIN_EDGE_M, CentreLine
from reindrive.traffic.outcome import Outcome, undrivable
from reindrive.traffic.surroundings import EGO_SIZE_M, MAX_CLEAR_M, Surroundings
from reindrive.traffic.tracks import STEP_S, STEPS, TIMES_S, Array, headings, overlaps, rate

MIN_SECONDS = 4.0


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
        blocked = any(self.blocked(own, size) for own, size in zip(poses, outcome.sizes_m, strict=True))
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

    def blocked(self, poses: Array, size_m: Array) -> bool:
        """Whether a box at poses [T, 3] in the world runs into something static."""
        ahead, aside = (np.mgrid[-0.4:0.4:5j, -0.35:0.35:3j].reshape(2, -1).T * size_m).T
        x, y, heading = poses.T[..., None]
        cos, sin = np.cos(heading), np.sin(heading)
        points = np.stack([x + ahead * cos - aside * sin, y + ahead * sin + aside * cos], axis=-1)
        return bool((obstructed(self.scene, torch.from_numpy(points)).numpy().mean(1) > 0.1).any())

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


def ego_centre_m(scene: Scene) -> float:
    """Ahead of its origin. Its front is taken to be 2 m ahead of its foremost camera."""
    return max(float(camera.ego_from_camera[0, 3]) for camera in scene.cameras.values()) + 2 - EGO_SIZE_M[0] / 2
