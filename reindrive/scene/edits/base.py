"""What every edit has, and how a list of them is applied."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from reindrive.config.errors import UserError, require_at_least
from reindrive.scene.clip import Shot, Unsuitable
from reindrive.scene.edits.motion import Stage, untracked_filled
from reindrive.scene.newcomers import stand_in
from reindrive.scene.scene import Actor, Scene
from reindrive.scene.selection import EGO, NEW, ROLES, select_actor


@dataclass(frozen=True, kw_only=True)
class Edit(ABC):
    word: ClassVar[str]
    """Its name in a scenario file."""
    takes_ego: ClassVar[bool] = False
    keeps_track: ClassVar[bool] = False
    """Whether the actor exists in just the frames that the log labels."""

    actor: str
    """An actor id, a role such as `nearest`, or `ego`; or several, as in `lead or new`."""
    start_s: float = 0.0
    """When the edit begins, from the clip's first frame."""
    duration_s: float | None = None
    """By default the rest of the clip. At 0 the edit is whole from its start."""

    def __post_init__(self) -> None:
        require_at_least(0, start_s=self.start_s, duration_s=self.duration_s or 0)
        if not self.takes_ego and EGO in map(str.lower, _choices(self.actor)):
            raise UserError(f"the ego cannot {self.word}; give an actor id, nearest or lead.")

    def __call__(self, scene: Scene, shot: Shot) -> Scene:
        return apply_edits(scene, shot, [self])

    @abstractmethod
    def apply(self, stage: Stage) -> Scene:
        """By now, every setting that names an actor holds an id."""

    def mentions(self) -> dict[str, str]:
        """The settings that name an actor who must exist."""
        return {"actor": self.actor}

    def introduces(self) -> str | None:
        """The id of the actor that the edit adds."""
        return None

    def brings(self) -> list[str]:
        """The ids of actors that the edit adds unless the scene has them."""
        return []

    def new_actor(self, stage: Stage, name: str, role: str) -> Actor:
        """Who `new` is."""
        return stand_in(stage.scene, stage.shot, name, role)

    def stage(self, scene: Scene, shot: Shot) -> Stage:
        elapsed_s = scene.times_s - scene.times_s[shot.frames[0]] - self.start_s
        remaining_s = float(elapsed_s[shot.frames[-1]])
        if self.start_s and remaining_s <= 0:
            raise UserError(f"start_s is {self.start_s}, but the clip ends at {remaining_s + self.start_s:.2f} s.")
        return Stage(scene, shot, elapsed_s, remaining_s if self.duration_s is None else self.duration_s)


@dataclass(frozen=True, kw_only=True)
class Move(Edit):
    """An edit of one actor's poses."""

    def apply(self, stage: Stage) -> Scene:
        return stage.with_actors(self.move(stage.actor(self.actor), stage))

    @abstractmethod
    def move(self, actor: Actor, stage: Stage) -> Actor: ...


def apply_edits(scene: Scene, shot: Shot, edits: Sequence[Edit]) -> Scene:
    """Apply edits in order. Roles are read off the unedited scene, so each means one actor throughout."""
    cast = _Cast(scene, shot)
    edits = [cast.resolve(edit) for edit in edits]
    rerouted = {name for edit in edits if not edit.keeps_track for name in edit.mentions().values()}
    actors = (untracked_filled(a, scene, shot) if a.id in rerouted else a for a in scene.actors)
    scene = replace(scene, actors=(*actors, *cast.newcomers))
    for edit in edits:
        scene = edit.apply(edit.stage(scene, shot))
    return scene


class _Cast:
    """Turns the words that name actors into ids."""

    def __init__(self, scene: Scene, shot: Shot) -> None:
        self.scene, self.shot = scene, shot
        self.newcomers: list[Actor] = []
        self.names: dict[str, str] = {}

    def resolve(self, edit: Edit) -> Edit:
        ids = {key: self._first_found(edit, _choices(words)) for key, words in edit.mentions().items()}
        if name := edit.introduces():
            if name.lower() in (*ROLES, EGO, NEW, *self.names, *(actor.id.lower() for actor in self.scene.actors)):
                raise UserError(f"the id '{name}' is taken; give the new actor another.")
            self.names[name.lower()] = name
        self.names |= {name.lower(): name for name in edit.brings()}
        return replace(edit, **ids)  # type: ignore[arg-type]

    def _first_found(self, edit: Edit, words: list[str]) -> str:
        *preferred, last = words
        for word in preferred:
            try:
                return self._find(word, choosy=True)
            except Unsuitable:
                continue
        if last.lower() != NEW:
            return self._find(last)
        role = next((word.lower() for word in preferred if word.lower() in ROLES), "")
        name = f"new-{len(self.newcomers) + 1}"
        crowded = replace(self.scene, actors=(*self.scene.actors, *self.newcomers))
        self.newcomers.append(edit.new_actor(edit.stage(crowded, self.shot), name, role))
        self.names |= dict.fromkeys(filter(None, (name, role)), name)
        return name

    def _find(self, word: str, choosy: bool = False) -> str:
        key = word.lower()
        if key in ROLES and key not in self.names:
            self.names[key] = select_actor(self.scene, self.shot, word, choosy)
        return self.names.get(key) or select_actor(self.scene, self.shot, word)


def _choices(words: str) -> list[str]:
    return re.split(r"\s+or\s+", words.strip(), flags=re.IGNORECASE)
