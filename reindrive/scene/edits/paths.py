"""Edits that give an actor a path of its own: across the road, or through keyframes."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar, Literal

import torch
from scipy.interpolate import PchipInterpolator
from torch import Tensor

from reindrive.config.errors import UserError, require_at_least
from reindrive.geometry import rotation_about
from reindrive.scene.edits.base import Move
from reindrive.scene.edits.motion import Stage, ego_actor, tipped, xy_of
from reindrive.scene.newcomers import Placement, newcomer
from reindrive.scene.road import Route, direction, turned, wrapped
from reindrive.scene.scene import Actor
from reindrive.scene.selection import NEW

ROADSIDE_M = 5.0
"""A new actor starts no further from the ego's route, or it would come out of a wall."""


@dataclass(frozen=True, kw_only=True)
class Crossing(Move):
    """Go straight across the ego's route, and stop after the duration."""

    category: ClassVar[str]
    actor: str = NEW
    speed_mps: float
    side: Literal["left", "right"] = "right"
    """Where a new actor comes from."""
    ahead_m: float | None = None
    """How far ahead of the ego a new actor crosses its route; by default 1.2 s of driving, and at least 8 m."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(0.1, speed_mps=self.speed_mps)

    def new_actor(self, stage: Stage, name: str, role: str) -> Actor:
        """Waiting at the side, from where it reaches the route half-way through the edit, or sooner."""
        seconds = min(stage.duration_s / 2, ROADSIDE_M / self.speed_mps)
        crossing, sign = stage.frame_at(seconds), 1 if self.side == "left" else -1
        ego_mps = float(stage.velocity(xy_of(ego_actor(stage.scene)))[crossing].norm())
        placement = Placement(
            category=self.category,
            forward_m=max(8, 1.2 * ego_mps) if self.ahead_m is None else self.ahead_m,
            left_m=sign * max(self.speed_mps * seconds, 0.1),
            heading_deg=-sign * 90,
            speed_mps=0,
        )
        return newcomer(stage.scene, crossing, name, placement)

    def move(self, actor: Actor, stage: Stage) -> Actor:
        route, first = Route.of(stage.scene), stage.frame_at(0)
        along_m, left_m = route.locate(xy_of(actor)[first, None], first)
        across = direction(route.heading(along_m) - math.copysign(math.pi / 2, float(left_m)))
        seconds = (stage.elapsed_s - stage.elapsed_s[first]).clamp(0, self.duration_s)
        xy = torch.where(stage.begun[:, None], xy_of(actor)[first], xy_of(actor))
        xy = xy + self.speed_mps * seconds[:, None] * across
        return stage.driven(actor, xy, stage.facing_along(actor, xy))


@dataclass(frozen=True, kw_only=True)
class Jaywalk(Crossing):
    word, category = "jaywalk", "pedestrian"
    speed_mps: float = 1.8


@dataclass(frozen=True, kw_only=True)
class CyclistCrossing(Crossing):
    word, category = "cyclist_crossing", "cyclist"
    speed_mps: float = 4.0


@dataclass(frozen=True, kw_only=True)
class Keyframe:
    """What is left out is interpolated between the keyframes that give it."""

    time_s: float | None = None
    """From the start of the edit. Without any, keyframes are spread evenly over the duration."""
    forward_m: float | None = None
    left_m: float | None = None
    up_m: float | None = None
    """Of the lowest corner, above the road."""
    yaw_deg: float | None = None
    """Without any, the actor faces where it goes."""
    roll_deg: float | None = None
    pitch_deg: float | None = None

    def __post_init__(self) -> None:
        require_at_least(0, time_s=self.time_s or 0, up_m=self.up_m or 0)


@dataclass(frozen=True, kw_only=True)
class KeyframedPath(Move):
    """Pass through keyframes smoothly and without overshoot, from where the actor is, and hold the last."""

    word, takes_ego = "path", True
    keyframes: tuple[Keyframe, ...]
    relative_to: Literal["start", "path", "ego", "world"] = "start"
    """The actor's pose as the edit starts, its own or the ego's pose at each moment, or the world's x and y."""

    def __post_init__(self) -> None:
        super().__post_init__()
        times = [keyframe.time_s for keyframe in self.keyframes if keyframe.time_s is not None]
        if not self.keyframes or len(times) not in (0, len(self.keyframes)):
            raise UserError("a path needs keyframes, with time_s on all of them or on none.")
        if any(later <= earlier for earlier, later in pairwise(times)):
            raise UserError("each keyframe's time_s must be later than the one before.")

    def move(self, actor: Actor, stage: Stage) -> Actor:
        first, times_s = stage.frame_at(0), self._times_s(stage)
        origin, heading = self._frame(actor, stage)

        def curve(key: str, initial: Tensor | float = 0.0) -> Tensor:
            keyed = ((time_s, getattr(frame, key)) for time_s, frame in zip(times_s, self.keyframes, strict=True))
            known = {0.0: float(initial)} | {time_s: value for time_s, value in keyed if value is not None}
            return _smooth(stage.elapsed_s, known).where(stage.begun, float(initial))

        forward_m, left_m = turned(xy_of(actor)[first] - origin[first], -heading[first])
        local = torch.stack([curve("forward_m", forward_m), curve("left_m", left_m)], dim=1)
        xy = (origin + turned(local, heading)).where(stage.begun[:, None], xy_of(actor))
        if yaws := [frame.yaw_deg for frame in self.keyframes if frame.yaw_deg is not None]:
            # In the world, the whole turns in the actor's own heading are arbitrary, so the short way is taken.
            near = math.radians(yaws[0]) if self.relative_to in ("ego", "world") else 0.0
            initial = wrapped(actor.course_rad[first] - heading[first] - near) + near
            course = (heading + curve("yaw_deg", initial.rad2deg()).deg2rad()).where(stage.begun, actor.course_rad)
        else:
            course = stage.facing_along(actor, xy, at_once=times_s[0] == 0 and self.relative_to in ("ego", "world"))
        tilt = rotation_about("y", curve("pitch_deg").deg2rad()) @ rotation_about("x", curve("roll_deg").deg2rad())
        return tipped(stage.driven(actor, xy, course), tilt, curve("up_m"))

    def _times_s(self, stage: Stage) -> list[float]:
        """A duration stretches the keyframes' own times, so that the last one ends it."""
        times_s = [number if frame.time_s is None else frame.time_s for number, frame in enumerate(self.keyframes, 1)]
        as_given = self.duration_s is None and self.keyframes[0].time_s is not None
        return [time_s if as_given else time_s * stage.duration_s / (times_s[-1] or 1) for time_s in times_s]

    def _frame(self, actor: Actor, stage: Stage) -> tuple[Tensor, Tensor]:
        """The origin [T, 2] and heading [T] that keyframes are measured from."""
        if self.relative_to == "world":
            return torch.zeros_like(xy_of(actor)), torch.zeros_like(actor.course_rad)
        if self.relative_to == "start":
            held = [stage.frame_at(0)] * stage.scene.frames
            actor = replace(actor, world_from_box=actor.world_from_box[held], course_rad=actor.course_rad[held])
        body = ego_actor(stage.scene) if self.relative_to == "ego" else actor
        return xy_of(body), body.course_rad


def _smooth(wanted_s: Tensor, known: dict[float, float]) -> Tensor:
    times_s, values = list(known), list(known.values())
    if len(known) == 1:
        return torch.full_like(wanted_s, values[0])
    return torch.from_numpy(PchipInterpolator(times_s, values)(wanted_s.double().clamp(0, times_s[-1]))).float()
