"""One vehicle drives into another. They meet bumper to bumper, and then slide to a stop together."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from reindrive.config.errors import UserError
from reindrive.scene.clip import Unsuitable
from reindrive.scene.edits.base import Edit
from reindrive.scene.edits.motion import SLACK_S, Stage, xy_of
from reindrive.scene.road import direction, turned, wrapped
from reindrive.scene.scene import Actor, Scene
from reindrive.scene.selection import EGO

EGO_LENGTH_M, EGO_BONNET_M = 4.6, 2.0
"""Logs do not give the ego's size. Its front is taken to lie a bonnet ahead of its foremost camera."""
SLIDING_MPS2 = 8.0
LATEST_SHARE = 0.75
"""Of the rest of the clip, by which a collision without a duration has happened."""


@dataclass(frozen=True, kw_only=True)
class Collision(Edit):
    takes_ego = True
    head_on: ClassVar[bool]
    target: str
    """Who is hit. It keeps its path until then."""

    def mentions(self) -> dict[str, str]:
        return {"actor": self.actor, "target": self.target}

    def apply(self, stage: Stage) -> Scene:
        if self.actor == self.target:
            raise Unsuitable(f"actor and target are both '{self.actor}'; name two actors.")
        actor, target, first = stage.actor(self.actor), stage.actor(self.target), stage.frame_at(0)
        heading = target.course_rad + math.pi * self.head_on
        gap_m = _reach_m(stage.scene, actor, front=True) + _reach_m(stage.scene, target, front=self.head_on)
        contact = xy_of(target) - gap_m * direction(heading)
        impact = self._impact(stage, actor, contact, heading)
        xy, course = xy_of(actor).clone(), actor.course_rad.clone()
        approach = slice(first, impact + 1)
        xy[approach], course[approach] = _approach(stage, actor, approach, contact[impact], heading[impact])
        together = (stage.velocity(xy) + stage.velocity(xy_of(target)))[impact - 1] / 2
        stop_s = float(together.norm()) / SLIDING_MPS2 + 1e-6
        sliding_s = (stage.elapsed_s - stage.elapsed_s[impact]).clamp(0, stop_s)
        slid = together * (sliding_s - sliding_s**2 / (2 * stop_s))[:, None]
        held = torch.arange(stage.scene.frames).clamp(max=impact)
        return stage.with_actors(
            stage.driven(actor, xy[held] + slid, course[held]),
            stage.driven(target, xy_of(target)[held] + slid, target.course_rad[held]),
        )

    def _impact(self, stage: Stage, actor: Actor, contact: Tensor, heading: Tensor) -> int:
        """The frame at the end of the duration; by default when they would have passed, if that is soon enough."""
        first, frames = stage.frame_at(0), torch.arange(stage.scene.frames)
        ahead_m, aside_m = turned(contact - xy_of(actor)[first], -actor.course_rad[first]).unbind(1)
        possible = (frames > first) & (ahead_m > aside_m.abs()) & ((heading - actor.course_rad[first]).cos() > 0)
        if self.duration_s is None:
            passed = (frames > first) & (((contact - xy_of(actor)) * direction(heading)).sum(1) <= 0)
            possible &= (passed.cumsum(0) <= 1) & (frames <= stage.frame_at(LATEST_SHARE * stage.duration_s))
        elif self.duration_s > stage.elapsed_s[stage.shot.frames[-1]] + SLACK_S:
            raise UserError(f"duration_s is {self.duration_s}, so the clip would end before the {self.word}; lower it.")
        else:
            possible &= frames == stage.frame_at(self.duration_s)
        if not possible.any():
            way = "facing it" if self.head_on else "going the same way"
            raise Unsuitable(
                f"'{self.actor}' cannot reach '{self.target}', which must be ahead of it and {way} until they meet; "
                "change start, duration_s or the actors."
            )
        return int(frames[possible][-1])


@dataclass(frozen=True, kw_only=True)
class HeadOn(Collision):
    """Swerve into the front of the target."""

    word, head_on = "head_on", True
    target: str = EGO


@dataclass(frozen=True, kw_only=True)
class RearEnd(Collision):
    """Run into the back of the target."""

    word, head_on = "rear_end", False


def _reach_m(scene: Scene, actor: Actor, front: bool) -> float:
    """From an actor's origin to its front or rear bumper."""
    if actor.id != EGO:
        return float(actor.size_m[0]) / 2
    front_m = max(float(camera.ego_from_camera[0, 3]) for camera in scene.cameras.values()) + EGO_BONNET_M
    return front_m if front else EGO_LENGTH_M - front_m


def _approach(stage: Stage, actor: Actor, frames: slice, end: Tensor, end_rad: Tensor) -> tuple[Tensor, Tensor]:
    """Positions and courses on a cubic Bézier curve that leaves at the actor's own heading and speed."""
    start, start_rad = xy_of(actor)[frames.start], actor.course_rad[frames.start]
    seconds, length_m = stage.elapsed_s[frames] - stage.elapsed_s[frames.start], start.dist(end)
    pace = (stage.velocity(xy_of(actor))[frames.start].norm() * seconds[-1] / length_m).clamp(max=2)
    share = (seconds / seconds[-1])[:, None]
    u = pace * share + (1 - pace) * share**2
    out, into = start + direction(start_rad) * length_m / 3, end - direction(end_rad) * length_m / 3
    xy = (1 - u) ** 3 * start + 3 * (1 - u) ** 2 * u * out + 3 * (1 - u) * u**2 * into + u**3 * end
    tangent = (1 - u) ** 2 * (out - start) + 2 * (1 - u) * u * (into - out) + u**2 * (end - into)
    return xy, start_rad + wrapped(torch.atan2(tangent[:, 1], tangent[:, 0]) - start_rad)
