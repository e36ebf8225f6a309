"""What the edits share: their clock, and ways to move an actor that keep it on the road."""

import math
from dataclasses import dataclass, replace

import torch
from scipy.interpolate import make_interp_spline
from torch import Tensor

from reindrive.geometry import box_corners, pose, rotation_about, yaw_of
from reindrive.scene.clip import Shot
from reindrive.scene.newcomers import frozen
from reindrive.scene.road import ground_of, interpolated, unwrapped, wrapped
from reindrive.scene.scene import Actor, Scene
from reindrive.scene.selection import EGO

SLACK_S = 1e-4
"""Timestamps are float32, so a frame this close to a moment is at it."""
SWING_RAD_PER_S = 2 * math.pi


@dataclass(frozen=True, eq=False)
class Stage:
    """A scene, seen on one edit's clock."""

    scene: Scene
    shot: Shot
    elapsed_s: Tensor
    """[T], from the start of the edit."""
    duration_s: float

    @property
    def begun(self) -> Tensor:
        return self.elapsed_s > -SLACK_S

    @property
    def ramp(self) -> Tensor:
        """[T]: rises evenly from 0 to 1 over the edit."""
        return (self.elapsed_s / self.duration_s).clamp(0, 1) if self.duration_s > 0 else self.begun.float()

    @property
    def eased(self) -> Tensor:
        """The ramp, starting and ending at rest."""
        return self.ramp**2 * (3 - 2 * self.ramp)

    def frame_at(self, seconds: float) -> int:
        """The first frame at or after that time into the edit, or else the scene's last."""
        return min(int((self.elapsed_s < seconds - SLACK_S).sum()), self.scene.frames - 1)

    def actor(self, name: str) -> Actor:
        return ego_actor(self.scene) if name == EGO else next(a for a in self.scene.actors if a.id == name)

    def with_actors(self, *changed: Actor) -> Scene:
        """The scene with these in place of their namesakes; one with a new id is added."""
        actors = {actor.id: actor for actor in (*self.scene.actors, *changed)}
        ego = actors.pop(EGO) if any(actor.id == EGO for actor in changed) else None
        poses = self.scene.world_from_ego if ego is None else ego.world_from_box
        return replace(self.scene, actors=tuple(actors.values()), world_from_ego=poses)

    def velocity(self, xy: Tensor) -> Tensor:
        """[T, 2], over the step that follows each frame."""
        steps = xy.diff(dim=0) / self.elapsed_s.diff()[:, None]
        return torch.cat([steps, steps[-1:]]) if len(steps) else torch.zeros_like(xy)

    def driven(self, actor: Actor, xy: Tensor, course_rad: Tensor) -> Actor:
        """The actor on another path. It turns as its course does, and rises and falls with the road."""
        ground, poses = ground_of(self.scene), actor.world_from_box
        z = poses[:, 2, 3] + (ground.height(xy) - ground.height(xy_of(actor)))
        rotation = rotation_about("z", course_rad - actor.course_rad) @ poses[:, :3, :3]
        return replace(actor, world_from_box=pose(rotation, torch.cat([xy, z[:, None]], dim=1)), course_rad=course_rad)

    def facing_along(self, actor: Actor, xy: Tensor, at_once: bool = False) -> Tensor:
        """The course [T] of an actor that swings round to where it goes. A vehicle that is sent backwards reverses."""
        velocity, course, first = self.velocity(xy), actor.course_rad.clone(), self.frame_at(0)
        wanted = torch.atan2(velocity[:, 1], velocity[:, 0])
        moves = velocity.norm(dim=1) > (0.8 if actor.is_vehicle else 0.1)  # the labels of a parked car jitter
        if at_once and moves[first:].any():
            course[first] = wanted[first:][moves[first:]][0]
        for frame in range(first + 1, len(course)):
            gap = wrapped(wanted[frame] - course[frame - 1]) * moves[frame]
            if actor.is_vehicle and gap.abs() > 0.75 * math.pi:
                gap = wrapped(gap + math.pi)
            most = SWING_RAD_PER_S * (self.elapsed_s[frame] - self.elapsed_s[frame - 1])
            course[frame] = course[frame - 1] + gap.clamp(-most, most)
        return course


def ego_actor(scene: Scene) -> Actor:
    poses = scene.world_from_ego
    return Actor(EGO, "car", torch.zeros(3), poses, yaw_of(poses), torch.ones(scene.frames, dtype=torch.bool))


def xy_of(actor: Actor) -> Tensor:
    return actor.world_from_box[:, :2, 3]


def centre_height(rotation: Tensor, size_m: Tensor) -> Tensor:
    """[T]: how far a box's centre lies above its lowest corner."""
    return -(box_corners(size_m) @ rotation.mT)[..., 2].amin(1)


def tipped(actor: Actor, rotation: Tensor, lift_m: Tensor | float = 0.0) -> Actor:
    """The actor, rotated in its own frame, with its lowest corner as high as before."""
    poses = actor.world_from_box.clone()
    poses[:, :3, :3] = poses[:, :3, :3] @ rotation
    after, before = (centre_height(p[:, :3, :3], actor.size_m) for p in (poses, actor.world_from_box))
    poses[:, 2, 3] += after - before + lift_m
    return replace(actor, world_from_box=poses)


def spun(actor: Actor, angle_rad: Tensor) -> Actor:
    """The actor, turned about the vertical on the same course."""
    poses = actor.world_from_box
    return replace(actor, world_from_box=pose(rotation_about("z", angle_rad) @ poses[:, :3, :3], poses[:, :3, 3]))


def resampled(wanted_s: Tensor, known_s: Tensor, values: Tensor) -> Tensor:
    """Linear in time, and running straight on beyond the ends."""
    if len(known_s) < 2:
        return values.expand(len(wanted_s), *values.shape[1:])
    return torch.from_numpy(make_interp_spline(known_s, values, k=1)(wanted_s)).float()


def untracked_filled(actor: Actor, scene: Scene, shot: Shot) -> Actor:
    """An actor that stays once it has appeared. Its track ends where the sensors lost it, and on a new path it may
    still be in view then."""
    counts = torch.stack([actor.points.exists_at(frame).sum() for frame in shot.frames])
    if 3 * counts.min() < len(solid := frozen(actor.points)):
        actor = replace(actor, points=solid)
    if actor.present.all():
        return actor
    known, times_s = actor.present.nonzero()[:, 0], scene.times_s
    nearest = known[(torch.arange(scene.frames)[:, None] - known).abs().argmin(1)]
    poses = actor.world_from_box[nearest]
    poses[:, :2, 3] = resampled(times_s, times_s[known], xy_of(actor)[known])
    course = interpolated(times_s, times_s[known], unwrapped(actor.course_rad[known]))
    held = replace(actor, world_from_box=poses, course_rad=course, present=torch.arange(scene.frames) >= known[0])
    return spun(held, course - actor.course_rad[nearest])
