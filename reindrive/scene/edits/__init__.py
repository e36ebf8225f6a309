"""Edits: pure functions from a scene to a scene. They move, add and remove actors, and leave the static world."""

from dataclasses import asdict
from typing import Any

from reindrive.scene.edits.attitude import Drift, Roll, Rollover, Spin
from reindrive.scene.edits.base import Edit, apply_edits
from reindrive.scene.edits.collisions import HeadOn, RearEnd
from reindrive.scene.edits.paths import CyclistCrossing, Jaywalk, Keyframe, KeyframedPath
from reindrive.scene.edits.presence import Add, Copy, Remove
from reindrive.scene.edits.replay import OpenScenario, TimeLapse
from reindrive.scene.edits.steering import Brake, CutIn, LaneChange, Lift, Shift, Speed, Turn

EDITS: dict[str, type[Edit]] = {
    kind.word: kind
    for kind in (
        *(Spin, Roll, Rollover, Drift),
        *(Shift, Lift, Turn, LaneChange, CutIn, Speed, Brake),
        *(HeadOn, RearEnd, Jaywalk, CyclistCrossing, KeyframedPath),
        *(Add, Copy, Remove),
        *(OpenScenario, TimeLapse),
    )
}


def as_entry(edit: Edit) -> dict[str, Any]:
    """An edit as a scenario file holds it."""
    return {edit.word: asdict(edit, dict_factory=lambda pairs: {k: v for k, v in pairs if v is not None})}


__all__ = [
    "EDITS", "Add", "Brake", "Copy", "CutIn", "CyclistCrossing", "Drift", "Edit", "HeadOn", "Jaywalk", "Keyframe",
    "KeyframedPath", "LaneChange", "Lift", "OpenScenario", "RearEnd", "Remove", "Roll", "Rollover", "Shift", "Speed",
    "Spin", "TimeLapse", "Turn", "apply_edits", "as_entry",
]  # fmt: skip
