"""Edits that bend, offset or retime the recorded path."""

import math
from dataclasses import dataclass, replace

import torch

from reindrive.config.errors import require_at_least
from reindrive.geometry import rotation_about
from reindrive.scene.edits.base import Move
from reindrive.scene.edits.motion import Stage, centre_height, resampled, spun, xy_of
from reindrive.scene.road import Route, direction, interpolated, turned, unwrapped
from reindrive.scene.scene import Actor
from reindrive.scene.selection import EGO

MAX_SWERVE_RAD = math.radians(35)


@dataclass(frozen=True, kw_only=True)
class Shift(Move):
    """Offset the path, in directions taken from the heading."""

    word, takes_ego, keeps_track = "shift", True, True
    left_m: float = 0.0
    forward_m: float = 0.0
    up_m: float = 0.0
    duration_s: float = 0.0

    def move(self, actor: Actor, stage: Stage) -> Actor:
        offset = rotation_about("z", actor.course_rad) @ torch.tensor([self.forward_m, self.left_m, self.up_m]).float()
        poses = actor.world_from_box.clone()
        poses[:, :3, 3] += offset * stage.ramp[:, None]
        return replace(actor, world_from_box=poses)


@dataclass(frozen=True, kw_only=True)
class Lift(Move):
    """Rise over the duration."""

    word, takes_ego, keeps_track = "lift", True, True
    actor: str = EGO
    up_m: float = 2.0

    def move(self, actor: Actor, stage: Stage) -> Actor:
        return Shift(actor=self.actor, up_m=self.up_m).move(actor, stage)


@dataclass(frozen=True, kw_only=True)
class Turn(Move):
    """Steer off the path at the same speed, to the left for positive degrees."""

    word, takes_ego = "turn", True
    degrees: float

    def move(self, actor: Actor, stage: Stage) -> Actor:
        angle, xy = math.radians(self.degrees) * stage.ramp, xy_of(actor)
        steps = xy.diff(dim=0, prepend=xy[:1])
        # A step lies between two frames, and one that ends at the edit's start is not yet part of it.
        midway = (angle + angle.roll(1)) / 2 * (stage.elapsed_s > 0)
        return stage.driven(actor, xy + (turned(steps, midway) - steps).cumsum(0), actor.course_rad + angle)


@dataclass(frozen=True, kw_only=True)
class LaneChange(Move):
    """Move over in an S, with the nose following."""

    word, takes_ego = "lane_change", True
    left_m: float = 3.0

    def move(self, actor: Actor, stage: Stage) -> Actor:
        xy = xy_of(actor) + self.left_m * stage.eased[:, None] * direction(actor.course_rad + math.pi / 2)
        sideways_mps = self.left_m * 6 * stage.ramp * (1 - stage.ramp) / max(stage.duration_s, 1e-6)
        forward_mps = (stage.velocity(xy_of(actor)) * direction(actor.course_rad)).sum(1)
        swerve = torch.atan2(sideways_mps, forward_mps.clamp(min=1)).clamp(-MAX_SWERVE_RAD, MAX_SWERVE_RAD)
        return stage.driven(actor, xy, actor.course_rad + swerve)


@dataclass(frozen=True, kw_only=True)
class CutIn(Move):
    """Change lane onto the ego's route."""

    word = "cut_in"

    def move(self, actor: Actor, stage: Stage) -> Actor:
        route, end = Route.of(stage.scene), stage.frame_at(stage.duration_s)
        along_m, left_m = route.locate(xy_of(actor)[end, None], end)
        same_way = (actor.course_rad[end] - route.heading(along_m)).cos() >= 0
        return LaneChange(actor=self.actor, left_m=float(-left_m if same_way else left_m)).move(actor, stage)


@dataclass(frozen=True, kw_only=True)
class Speed(Move):
    """Drive the same path `factor` times as fast. Past its recorded end, the path runs straight on."""

    word, takes_ego = "speed", True
    factor: float
    duration_s: float = 0.0
    """How long the change of speed takes."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(0, factor=self.factor)

    def move(self, actor: Actor, stage: Stage) -> Actor:
        now_s = stage.elapsed_s
        at_new_speed_s = stage.ramp**2 * stage.duration_s / 2 + (now_s - stage.duration_s).clamp(min=0)
        wanted_s = now_s + (self.factor - 1) * at_new_speed_s
        course = interpolated(wanted_s, now_s, unwrapped(actor.course_rad))
        # The lowest corner is retimed, not the centre, whose height belongs to a roll that keeps its own clock.
        above_floor = centre_height(actor.world_from_box[:, :3, :3], actor.size_m)
        poses = actor.world_from_box.clone()
        poses[:, :2, 3] = resampled(wanted_s, now_s, xy_of(actor))
        poses[:, 2, 3] = resampled(wanted_s, now_s, poses[:, 2, 3] - above_floor) + above_floor
        return spun(replace(actor, world_from_box=poses, course_rad=course), course - actor.course_rad)


@dataclass(frozen=True, kw_only=True)
class Brake(Move):
    """Slow evenly to a stop."""

    word, takes_ego = "brake", True

    def move(self, actor: Actor, stage: Stage) -> Actor:
        return Speed(actor=self.actor, factor=0).move(actor, stage)
