"""Edits: pure functions from a scene to a scene. They move poses and nothing else."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.interpolate import make_interp_spline
from torch import Tensor

from reindrive.config.errors import UserError, require_at_least
from reindrive.geometry import box_corners, pose, rotation_about, transform, yaw_of
from reindrive.scene.clip import Shot
from reindrive.scene.scene import Actor, Scene
from reindrive.scene.selection import EGO, select_actor


@dataclass(frozen=True, kw_only=True)
class Edit(ABC):
    actor: str
    """An actor id, `nearest` or `lead`; for `shift` and `speed` also `ego`."""
    start_s: float = 0.0
    """When the edit begins, from the clip's first frame."""

    def __post_init__(self) -> None:
        require_at_least(0, start_s=self.start_s)

    def __call__(self, scene: Scene, shot: Shot) -> Scene:
        name = select_actor(scene, shot, self.actor)
        elapsed_s = scene.times_s - scene.times_s[shot.frames[0]] - self.start_s
        remaining_s = float(elapsed_s[shot.frames[-1]])
        if self.start_s and remaining_s <= 0:
            raise UserError(f"start_s is {self.start_s}, but the clip ends at {remaining_s + self.start_s:.2f} s.")
        if name == EGO:
            poses = scene.world_from_ego
            ego = Actor(EGO, "car", torch.zeros(3), poses, yaw_of(poses), torch.ones(scene.frames, dtype=torch.bool))
            return replace(scene, world_from_ego=self.move(ego, elapsed_s, remaining_s).world_from_box)
        moved = (self.move(actor, elapsed_s, remaining_s) if actor.id == name else actor for actor in scene.actors)
        return replace(scene, actors=tuple(moved))

    @abstractmethod
    def move(self, actor: Actor, elapsed_s: Tensor, remaining_s: float) -> Actor:
        """`elapsed_s` [T] counts from the start of the edit, and the clip ends `remaining_s` after it."""


@dataclass(frozen=True, kw_only=True)
class Rotation(Edit):
    degrees: float
    duration_s: float | None = None
    """How long the turn takes; by default the rest of the clip. At 0 it is whole from the start."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(0, duration_s=self.duration_s or 0)
        if self.actor.lower() == EGO:
            raise UserError(f"the ego cannot {type(self).__name__.lower()}; give an actor id, nearest or lead.")

    def angle_rad(self, elapsed_s: Tensor, remaining_s: float) -> Tensor:
        duration_s = remaining_s if self.duration_s is None else self.duration_s
        return math.radians(self.degrees) * _ramp(elapsed_s, duration_s)


@dataclass(frozen=True, kw_only=True)
class Spin(Rotation):
    """Turn about the vertical, to the left for positive degrees, while keeping the path."""

    def move(self, actor: Actor, elapsed_s: Tensor, remaining_s: float) -> Actor:
        poses = actor.world_from_box
        turned = rotation_about("z", self.angle_rad(elapsed_s, remaining_s)) @ poses[:, :3, :3]
        return replace(actor, world_from_box=pose(turned, poses[:, :3, 3]))


@dataclass(frozen=True, kw_only=True)
class Roll(Rotation):
    """Tip about the long axis, to the right for positive degrees, with the lowest edge resting on the road."""

    def move(self, actor: Actor, elapsed_s: Tensor, remaining_s: float) -> Actor:
        before = actor.world_from_box
        tipped = before[:, :3, :3] @ rotation_about("x", self.angle_rad(elapsed_s, remaining_s))
        after = pose(tipped, before[:, :3, 3])
        floor, lowest = (transform(poses, box_corners(actor.size_m))[..., 2].amin(1) for poses in (before, after))
        after[:, 2, 3] += floor - lowest
        return replace(actor, world_from_box=after)


@dataclass(frozen=True, kw_only=True)
class Shift(Edit):
    """Offset the path, in directions taken from the heading."""

    left_m: float = 0.0
    forward_m: float = 0.0
    up_m: float = 0.0
    duration_s: float = 0.0
    """How long the offset takes to build up. At 0 it is whole from the start."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(0, duration_s=self.duration_s)

    def move(self, actor: Actor, elapsed_s: Tensor, remaining_s: float) -> Actor:
        offset = rotation_about("z", actor.course_rad) @ torch.tensor([self.forward_m, self.left_m, self.up_m]).float()
        poses = actor.world_from_box.clone()
        poses[:, :3, 3] += offset * _ramp(elapsed_s, self.duration_s)[:, None]
        return replace(actor, world_from_box=poses)


@dataclass(frozen=True, kw_only=True)
class Speed(Edit):
    """Drive the same path `factor` times as fast. Past its recorded end, the path runs straight on."""

    factor: float

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(0, factor=self.factor)

    def move(self, actor: Actor, elapsed_s: Tensor, remaining_s: float) -> Actor:
        if actor.present.sum() < 2:
            return actor
        known, poses = actor.present, actor.world_from_box
        known_s, wanted_s = elapsed_s[known], torch.where(elapsed_s > 0, elapsed_s * self.factor, elapsed_s)
        position = torch.from_numpy(make_interp_spline(known_s, poses[known, :3, 3], k=1)(wanted_s)).float()
        course = torch.from_numpy(np.interp(wanted_s, known_s, np.unwrap(actor.course_rad[known].numpy()))).float()
        turned = rotation_about("z", course - actor.course_rad) @ poses[:, :3, :3]
        return replace(actor, world_from_box=pose(turned, position), course_rad=course)


EDITS: dict[str, type[Edit]] = {"spin": Spin, "roll": Roll, "shift": Shift, "speed": Speed}


def apply_edits(scene: Scene, shot: Shot, edits: Sequence[Edit]) -> Scene:
    """Apply edits in order. `nearest` and `lead` are read off the unedited scene, so each means one actor."""
    for edit in [replace(edit, actor=select_actor(scene, shot, edit.actor)) for edit in edits]:
        scene = edit(scene, shot)
    return scene


def _ramp(elapsed_s: Tensor, duration_s: float) -> Tensor:
    return (elapsed_s / duration_s).clamp(0, 1) if duration_s > 0 else (elapsed_s > -1e-4).float()
