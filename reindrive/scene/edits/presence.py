"""Edits that add and remove actors. Their duration is how long that lasts."""

from dataclasses import dataclass, replace

from torch import Tensor

from reindrive.config.errors import UserError, require_at_least
from reindrive.scene.edits.base import Edit
from reindrive.scene.edits.motion import SLACK_S, Stage, xy_of
from reindrive.scene.newcomers import BUNDLED, Placement, copy_of, newcomer
from reindrive.scene.road import turned
from reindrive.scene.scene import Scene
from reindrive.scene.selection import EGO


@dataclass(frozen=True, kw_only=True)
class Presence(Edit):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.duration_s == 0:
            raise UserError(f"duration_s is 0, so this {self.word} would last no time; raise it or leave it out.")

    def lasts(self, stage: Stage) -> Tensor:
        return stage.begun if self.duration_s is None else stage.begun & (stage.elapsed_s < self.duration_s - SLACK_S)


@dataclass(frozen=True, kw_only=True)
class Remove(Presence):
    """Take an actor away. The road that it hid stays unobserved, for the generator to paint."""

    word, keeps_track = "remove", True

    def apply(self, stage: Stage) -> Scene:
        actor = stage.actor(self.actor)
        return stage.with_actors(replace(actor, present=actor.present & ~self.lasts(stage)))


@dataclass(frozen=True, kw_only=True)
class Copy(Presence):
    """A second actor that does what the first does, at an offset taken from its heading."""

    word = "copy"
    id: str = "copy"
    """By which later edits and the labels name the copy."""
    forward_m: float = 0.0
    left_m: float = 0.0

    def introduces(self) -> str:
        return self.id

    def apply(self, stage: Stage) -> Scene:
        actor = stage.actor(self.actor)
        xy = xy_of(actor) + turned(actor.size_m.new_tensor([self.forward_m, self.left_m]), actor.course_rad)
        copy = stage.driven(copy_of(actor, self.id), xy, actor.course_rad)
        return stage.with_actors(replace(copy, present=actor.present & self.lasts(stage)))


@dataclass(frozen=True, kw_only=True)
class Add(Presence, Placement):
    """A new actor, whose id is `actor`, at a place measured from the ego as the edit starts."""

    word, keeps_track = "add", True
    like: str | None = None
    """The actor whose shape it has, or `bundled`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(0, speed_mps=0 if self.speed_mps == "ego" else self.speed_mps or 0)

    def mentions(self) -> dict[str, str]:
        return {} if self.like is None or self.like.lower() == BUNDLED else {"like": self.like}

    def introduces(self) -> str:
        return self.actor

    def apply(self, stage: Stage) -> Scene:
        if self.like == EGO:
            raise UserError("no sensor saw the ego's shape; give like an actor id, nearest or bundled.")
        like = stage.actor(self.like) if self.like and self.mentions() else self.like
        placement = replace(self, category=self.category.lower())
        actor = newcomer(stage.scene, stage.frame_at(0), self.actor, placement, like)
        return stage.with_actors(replace(actor, present=self.lasts(stage)))
