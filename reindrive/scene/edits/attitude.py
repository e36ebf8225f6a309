"""Edits that turn a vehicle's body away from the way that it is going."""

import math
from dataclasses import dataclass

from torch import Tensor

from reindrive.geometry import rotation_about, yaw_of
from reindrive.scene.edits.base import Move
from reindrive.scene.edits.motion import Stage, spun, tipped, xy_of
from reindrive.scene.road import direction
from reindrive.scene.scene import Actor

DRIFT_SLIDE_M = 1.5


@dataclass(frozen=True, kw_only=True)
class Spin(Move):
    """Turn about the vertical, to the left for positive degrees, while keeping the path."""

    word, keeps_track = "spin", True
    degrees: float

    def move(self, actor: Actor, stage: Stage) -> Actor:
        return spun(actor, math.radians(self.degrees) * stage.ramp)


@dataclass(frozen=True, kw_only=True)
class Roll(Move):
    """Tip about the long axis, to the right for positive degrees, with the lowest edge resting on the road."""

    word, keeps_track = "roll", True
    degrees: float

    def move(self, actor: Actor, stage: Stage) -> Actor:
        return tipped(actor, rotation_about("x", math.radians(self.degrees) * stage.ramp))


@dataclass(frozen=True, kw_only=True)
class Rollover(Roll):
    """Roll over one edge after another without slipping, and so travel sideways."""

    word = "rollover"
    degrees: float = 180.0

    def move(self, actor: Actor, stage: Stage) -> Actor:
        right_m = _rolled_m(math.radians(self.degrees) * stage.ramp, actor.size_m)
        xy = xy_of(actor) + right_m[:, None] * direction(yaw_of(actor.world_from_box) - math.pi / 2)
        return super().move(stage.driven(actor, xy, actor.course_rad), stage)


@dataclass(frozen=True, kw_only=True)
class Drift(Move):
    """Swing the nose out, to the left for positive degrees, and back, while sliding sideways."""

    word, takes_ego = "drift", True
    degrees: float = 40.0
    left_m: float | None = None
    """By default 1.5 m away from the side that the nose swings to."""

    def move(self, actor: Actor, stage: Stage) -> Actor:
        left_m = -math.copysign(DRIFT_SLIDE_M, self.degrees) if self.left_m is None else self.left_m
        xy = xy_of(actor) + left_m * stage.eased[:, None] * direction(actor.course_rad + math.pi / 2)
        slip_rad = math.radians(self.degrees) * (math.pi * stage.ramp).sin()
        return spun(stage.driven(actor, xy, actor.course_rad), slip_rad)


def _rolled_m(angle_rad: Tensor, size_m: Tensor) -> Tensor:
    """The centre moves by its height above the pivot per radian: the integral of (height |cos| + width |sin|) / 2."""
    nearest, whole = (angle_rad / math.pi).round(), (angle_rad / math.pi).floor()
    of_cosine = 2 * nearest + (angle_rad - math.pi * nearest).sin()
    of_sine = 2 * whole + 1 - (angle_rad - math.pi * whole).cos()
    return (size_m[2] * of_cosine + size_m[1] * of_sine) / 2
