"""What is generated: the scenarios as written, and the paper's two edits of each shot that they use."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from reindrive.config.console import progress
from reindrive.config.errors import UserError
from reindrive.config.parallel import in_workers
from reindrive.data_builders.cases import CaseConfig, Plan
from reindrive.geometry import invert, transform
from reindrive.logs import open_scene
from reindrive.scene import Actor, Clip, Scene, Shot
from reindrive.scene.edits import Edit, Shift
from reindrive.scene.edits.base import Move
from reindrive.scene.edits.motion import Stage
from reindrive.scene.scenarios import Scenario
from reindrive.scene.selection import EGO, select_actor

EGO_STEP_M, EGO_FRAMES = 0.1, 40
VEHICLE_SHIFT_M = 5.0
SHOTS_PER_JOB = 4
PROTOCOLS = {
    "scenarios": "The scenarios as they are written.",
    "ego_shift": f"The ego moves {EGO_STEP_M} m to the left in each frame. Up to {EGO_FRAMES} frames are measured.",
    "vehicle_shift": f"The nearest vehicle is moved {VEHICLE_SHIFT_M:g} m sideways, toward the middle of the picture.",
}


@dataclass(frozen=True, kw_only=True)
class EgoDrift(Move):
    """A step in each frame, along the y axis that the ego has in the shot's first."""

    word, takes_ego = "drift left", True
    actor: str = EGO

    def move(self, actor: Actor, stage: Stage) -> Actor:
        first, poses = stage.shot.frames[0], actor.world_from_box.clone()
        steps = (torch.arange(len(poses)) - first).clamp(0, EGO_FRAMES)
        poses[:, :3, 3] += EGO_STEP_M * steps[:, None] * poses[first, :3, 1]
        return replace(actor, world_from_box=poses)


@dataclass(frozen=True, eq=False)
class Survey:
    plans: dict[str, list[Plan]]
    """By protocol."""
    left_out: dict[str, list[str]]
    """By protocol, why a scenario has no part in it."""


def shot_key(scenario: Scenario) -> tuple[object, ...]:
    """Equal for planned scenarios that edit one recording."""
    return scenario.scene, scenario.start, scenario.camera


def survey(plans: list[Plan], config: CaseConfig, on_recording: Callable[[Scenario, Tensor], None]) -> Survey:
    """Plan the protocols, and hand over the recorded video of each distinct shot."""
    found = Survey({name: [] for name in PROTOCOLS} | {"scenarios": plans}, {name: [] for name in PROTOCOLS})
    shots: dict[str, dict[object, Plan]] = defaultdict(dict)
    for plan in plans:
        if scene := plan.scenario.scene:
            shots[scene].setdefault(shot_key(plan.scenario), plan)
        else:
            for name in ("ego_shift", "vehicle_shift"):
                found.left_out[name].append(f"{plan.scenario.name}: it has no scene to edit")
    groups = [list(of_scene.values()) for of_scene in shots.values()]
    jobs = [group[first : first + SHOTS_PER_JOB] for group in groups for first in range(0, len(group), SHOTS_PER_JOB)]
    for results in progress(in_workers(partial(_look, config.clip), jobs, config.workers), "Recordings", len(jobs)):
        for plan, video, aside in results:
            on_recording(plan.scenario, video)
            found.plans["ego_shift"].append(_edited(plan, EgoDrift()))
            if aside:
                found.plans["vehicle_shift"].append(_edited(plan, aside))
            else:
                found.left_out["vehicle_shift"].append(f"{plan.scenario.name}: no vehicle is in view")
    return found


def _look(clip: Clip, plans: list[Plan]) -> list[tuple[Plan, Tensor, Edit | None]]:
    scene = open_scene(plans[0].scenario.scene, partial=True)  # planning has checked its sensors
    shots = [Shot.of(scene, clip, int(plan.scenario.start), plan.scenario.camera) for plan in plans]
    return [(plan, shot.recorded_video(scene), _aside(scene, shot)) for plan, shot in zip(plans, shots, strict=True)]


def _aside(scene: Scene, shot: Shot) -> Edit | None:
    """The shift of the nearest vehicle, to whichever of its sides leaves it nearer the camera's axis."""
    try:
        name = select_actor(scene, shot, "nearest")
    except UserError:
        return None
    actor = next(actor for actor in scene.actors if actor.id == name)
    camera_from_box = invert(scene.world_from_camera(shot.camera_name, shot.frames)) @ actor.world_from_box[shot.frames]
    sides = torch.tensor([[0, VEHICLE_SHIFT_M, 0], [0, -VEHICLE_SHIFT_M, 0]])
    x, _, z = transform(camera_from_box[actor.present[shot.frames]], sides).unbind(-1)
    return Shift(actor=name, left_m=float(sides[torch.atan2(x, z).abs().mean(0).argmin(), 1]))


def _edited(plan: Plan, edit: Edit) -> Plan:
    return replace(plan, scenario=replace(plan.scenario, edits=(edit,), cameras=(str(plan.scenario.camera),)))
