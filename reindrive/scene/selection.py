"""Which actor a word means."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from reindrive.config.errors import UserError, unknown
from reindrive.geometry import invert, transform
from reindrive.scene.clip import Shot, Unsuitable
from reindrive.scene.road import Route
from reindrive.scene.scene import Actor, Scene

EGO, NEW = "ego", "new"
HALF_LANE_M = 1.8
MOVING_MPS = 1.5
NEAR_ENOUGH_M = 30.0


@dataclass(frozen=True, eq=False)
class _Traffic:
    """How each actor [A] stands to the ego in the first frame of a shot."""

    vehicle: Tensor
    categories: list[str]
    in_lane: Tensor
    """Ahead, on the line that the ego points along."""
    moving: Tensor
    lanes_off: Tensor
    """The distance from the ego's route, in lanes."""
    alignment: Tensor
    """The cosine of the angle between its course and that route."""

    def of_category(self, category: str) -> Tensor:
        return torch.tensor([own == category for own in self.categories])


ROLES: dict[str, tuple[str, Callable[[_Traffic], Tensor]]] = {
    "nearest": ("vehicle is in view", lambda t: t.vehicle),
    "lead": ("vehicle is ahead in the ego's lane", lambda t: t.vehicle & t.in_lane),
    "moving": ("moving vehicle is in view", lambda t: t.vehicle & t.moving),
    "parked": ("standing vehicle is in view", lambda t: t.vehicle & ~t.moving),
    "beside": (
        "vehicle drives in view in the next lane",
        lambda t: t.vehicle & t.moving & (t.alignment > 0.85) & (t.lanes_off.round() == 1),
    ),
    "oncoming": (
        "oncoming vehicle is in view",
        lambda t: t.vehicle & t.moving & (t.alignment < -0.85) & (t.lanes_off < 2.5),
    ),
    "pedestrian": ("pedestrian is in view", lambda t: t.of_category("pedestrian")),
    "cyclist": ("cyclist is in view", lambda t: t.of_category("cyclist")),
}


def select_actor(scene: Scene, shot: Shot, word: str, choosy: bool = False) -> str:
    """The id that `word` names: an actor id, `ego`, or a role such as `nearest`.

    With another choice to fall back on, be `choosy`: pass over an actor that is far off or soon out of view.
    """
    named = [actor for actor in scene.actors if actor.id == word]
    named = named or [actor for actor in scene.actors if actor.id.lower() == word.lower()]
    if len(named) == 1:
        return _in_shot(named[0], shot)
    role = word.lower()
    if role == EGO:
        return EGO
    if role not in ROLES:
        choices = [*ROLES, EGO, *(actor.id for actor in scene.actors)]
        raise UserError(unknown("actor", word, choices) + " `reindrive inspect` shows ids.")
    lacking, plays = ROLES[role]
    if actors := [actor for actor in scene.actors if len(actor.points)]:
        frames, distance = _sightings(scene, shot, actors)
        frames = frames * plays(_traffic(scene, shot, actors))
        if choosy:  # an oncoming vehicle never stays long
            frames = frames * ((distance < NEAR_ENOUGH_M) & (frames >= (role != "oncoming") * len(shot.frames) / 2))
        if frames.any():
            # A car that leaves the picture at once is near, and useless as the subject of a clip.
            return actors[int(distance.where(frames >= 0.75 * frames.max(), torch.inf).argmin())].id
    raise Unsuitable(f"no {lacking} to be '{role}'; change start or camera, give an actor id, or say '{role} or new'.")


def _in_shot(actor: Actor, shot: Shot) -> str:
    if not actor.present[shot.window].any():
        seen = actor.present.nonzero()[:, 0].tolist()
        span = f"frames {seen[0]} to {seen[-1]}" if seen else "no frame"
        raise Unsuitable(f"actor '{actor.id}' is in {span}, outside this clip; change start or choose another actor.")
    return actor.id


def _sightings(scene: Scene, shot: Shot, actors: list[Actor]) -> tuple[Tensor, Tensor]:
    """In how many frames each actor's centre is in view [A], and its mean distance in those."""
    _, world_from_box, present = shot.stacked(actors)
    centres = transform(scene.camera_from_world(shot.camera_name, shot.frames), world_from_box[..., :3, 3])
    seen = torch.zeros(present.numel(), dtype=torch.bool)
    seen[shot.camera.locate(centres.flatten(0, 1))[0]] = True
    seen = seen.view_as(present) & present
    return seen.sum(0), centres.norm(dim=-1).where(seen, 0).sum(0) / seen.sum(0).clamp(min=1)


def _traffic(scene: Scene, shot: Shot, actors: list[Actor]) -> _Traffic:
    start, (_, world_from_box, present) = shot.frames[0], shot.stacked(actors)
    centres, route = world_from_box[..., :3, 3], Route.of(scene)
    forward, left, _ = transform(invert(scene.world_from_ego[start]), centres[0]).unbind(1)
    along_m, off_m = route.locate(centres[0, :, :2], start)
    courses = torch.stack([actor.course_rad[start] for actor in actors])
    return _Traffic(
        vehicle=torch.tensor([actor.is_vehicle for actor in actors]),
        categories=[actor.category for actor in actors],
        in_lane=present[0] & (forward > 0) & (left.abs() < HALF_LANE_M),
        moving=torch.tensor([_speed_mps(actor, scene, shot) > MOVING_MPS for actor in actors]),
        lanes_off=(off_m.abs() / (2 * HALF_LANE_M)).where(present[0], torch.inf),
        alignment=(courses - route.heading(along_m)).cos(),
    )


def _speed_mps(actor: Actor, scene: Scene, shot: Shot) -> float:
    """Over the shot and a frame either side, so that a shot of one frame has one too."""
    first = max(shot.frames[0] - 1, 0)
    frames = actor.present[first : shot.frames.stop + 1].nonzero()[:, 0].add(first).tolist()
    if len(frames) < 2:
        return 0.0
    travelled = actor.world_from_box[frames[-1], :2, 3].dist(actor.world_from_box[frames[0], :2, 3])
    return float(travelled / (scene.times_s[frames[-1]] - scene.times_s[frames[0]]))
