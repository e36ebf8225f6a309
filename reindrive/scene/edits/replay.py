"""Edits of the whole traffic: taking it from an OpenSCENARIO file, and fitting it into a short clip."""

from dataclasses import astuple, dataclass, replace
from typing import Literal

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from reindrive.config.errors import UserError, unknown
from reindrive.geometry import pose, yaw_of
from reindrive.scene.edits.base import Edit
from reindrive.scene.edits.motion import SLACK_S, Stage, ego_actor, resampled, xy_of
from reindrive.scene.newcomers import BUNDLED, Placement, frozen, newcomer
from reindrive.scene.road import turned, unwrapped
from reindrive.scene.scene import Actor, Scene
from reindrive.scene.selection import EGO
from reindrive.scene.xosc import Entity, read_xosc

ALL = "all"


@dataclass(frozen=True, kw_only=True)
class TimeLapse(Edit):
    """Show `duration_s` of the scene in a clip that is shorter, by skipping frames. A longer clip is unchanged."""

    word, takes_ego, keeps_track = "time_lapse", True, True
    actor: str = EGO

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.duration_s or self.start_s or self.actor != EGO:
            raise UserError("a time_lapse takes only duration_s, the seconds of the scene that the clip is to show.")

    def last_frame(self, stage: Stage) -> int:
        return max(stage.frame_at(stage.duration_s), stage.shot.frames[-1])

    def apply(self, stage: Stage) -> Scene:
        scene, frames = stage.scene, stage.shot.frames
        if (last := self.last_frame(stage)) == frames[-1]:
            return scene
        shown = torch.arange(scene.frames)
        shown[frames.start : frames.stop] = torch.linspace(frames[0], last, len(frames)).round().long()
        shown[frames.stop :] = last
        actors = (
            replace(
                actor,
                world_from_box=actor.world_from_box[shown],
                course_rad=actor.course_rad[shown],
                present=actor.present[shown],
                points=frozen(actor.points),
            )
            for actor in scene.actors
        )
        exposures = {camera: poses[shown] for camera, poses in scene.ego_from_exposure.items()}
        return replace(
            scene, world_from_ego=scene.world_from_ego[shown], actors=tuple(actors), ego_from_exposure=exposures
        )


@dataclass(frozen=True, kw_only=True, repr=False)
class OpenScenario(Edit):
    """Each entity of the file drives the actor of its name, or else a new one."""

    word, takes_ego, keeps_track = "openscenario", True, True
    file: str
    actor: str = ALL
    """The one entity to take."""
    relative_to: Literal["ego", "world"] | None = None
    """By default `world` for a file that `reindrive export` wrote, and `ego` for any other."""
    forward_m: float = 12.0
    left_m: float = 0.0
    """From the ego to where the first entity starts, in a file that has no entity named ego."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.duration_s is not None:
            raise UserError("an openscenario edit keeps the file's own times; remove duration_s.")
        self._entities()

    def __repr__(self) -> str:
        """With the file's content, since fingerprints are made of this."""
        return f"OpenScenario{(*astuple(self), read_xosc(self.file).fingerprint)}"

    def mentions(self) -> dict[str, str]:
        return {}

    def brings(self) -> list[str]:
        return [entity.name for entity in self._entities() if entity.name.lower() != EGO]

    def apply(self, stage: Stage) -> Scene:
        content, scene = read_xosc(self.file), stage.scene
        exact = content.ours and self.relative_to != "ego"
        anchor = None if exact or self.relative_to == "world" else self._anchor(stage)
        actors = [self._driven(entity, stage, anchor, exact) for entity in self._entities()]
        if content.ours and self.actor.lower() == ALL:  # it lists all the traffic, so any other was removed
            gone = [replace(a, present=a.present & ~stage.begun) for a in scene.actors if a.id not in self.brings()]
            actors += gone
        return stage.with_actors(*actors)

    def _entities(self) -> list[Entity]:
        entities = read_xosc(self.file).entities
        if not (chosen := [entity for entity in entities if self.actor.lower() in (ALL, entity.name.lower())]):
            raise UserError(unknown("entity", self.actor, [entity.name for entity in entities]))
        return chosen

    def _anchor(self, stage: Stage) -> tuple[np.ndarray, Tensor, Tensor]:
        """A row of the file, and the place and heading in the scene that it stands for."""
        entities, ego, first = read_xosc(self.file).entities, ego_actor(stage.scene), stage.frame_at(0)
        own = [entity for entity in entities if entity.name.lower() == EGO]
        offset = torch.tensor([0.0, 0.0] if own else [self.forward_m, self.left_m])
        heading = ego.course_rad[first]
        return (own or entities)[0].rows[0], xy_of(ego)[first] + turned(offset, heading), heading

    def _driven(
        self, entity: Entity, stage: Stage, anchor: tuple[np.ndarray, Tensor, Tensor] | None, exact: bool
    ) -> Actor:
        rows, is_ego = entity.rows.copy(), entity.name.lower() == EGO
        rows[:, 4:] = np.unwrap(rows[:, 4:], axis=0)
        if anchor is not None:  # before any cast to float32, since map coordinates are large
            rows[:, 1:3] -= anchor[0][1:3]
        known_s, values = torch.from_numpy(rows[:, 0]), torch.from_numpy(rows[:, 1:])
        wanted_s = stage.elapsed_s.double().clamp(min=float(known_s[0]))
        xyz = resampled(wanted_s, known_s, values[:, :3])
        angles = resampled(wanted_s.clamp(max=float(known_s[-1])), known_s, values[:, 3:])
        actor = stage.actor(EGO) if is_ego else self._actor(entity, stage, float(angles[0, 0]), anchor)
        centre = torch.tensor((0.0, 0.0, 0.0) if is_ego else entity.centre_m)
        if exact:
            rotation = torch.from_numpy(Rotation.from_euler("ZYX", angles.numpy()).as_matrix()).float()
            poses = pose(rotation, xyz + rotation @ centre)
            moved = replace(actor, world_from_box=poses, course_rad=unwrapped(yaw_of(poses)))
        else:
            xy, course = xyz[:, :2] + turned(centre[:2], angles[:, 0]), angles[:, 0]
            if anchor is not None:
                turn = anchor[2] - float(anchor[0][4])
                xy, course = anchor[1] + turned(xy, turn), course + turn
            moved = stage.driven(actor, xy, course)
        present = torch.ones_like(actor.present)
        for time_s, visible in entity.visibility:
            present[stage.elapsed_s > time_s - SLACK_S] = visible
        begun = stage.begun
        return replace(
            moved,
            world_from_box=moved.world_from_box.where(begun[:, None, None], actor.world_from_box),
            course_rad=moved.course_rad.where(begun, actor.course_rad),
            present=present.where(begun, actor.present),
        )

    def _actor(
        self, entity: Entity, stage: Stage, heading: float, anchor: tuple[np.ndarray, Tensor, Tensor] | None
    ) -> Actor:
        known, first = {actor.id: actor for actor in stage.scene.actors}, stage.frame_at(0)
        if entity.name in known:
            return known[entity.name]
        if entity.category == "other" and entity.like not in known:
            raise UserError(f"'{entity.name}' of {self.file} is a MiscObject, which has no shape here; remove it.")
        heading -= float(ego_actor(stage.scene).course_rad[first] if anchor is None else anchor[0][4])
        placement = Placement(category=entity.category, heading_deg=float(np.degrees(heading)), speed_mps=0)
        actor = newcomer(
            stage.scene, first, entity.name, placement, known.get(entity.like or "", entity.like and BUNDLED)
        )
        return replace(actor, present=stage.begun)
