"""`start: auto`: the part of a scene in which a scenario's edits show best."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from reindrive.geometry import transform
from reindrive.scene.clip import Clip, Shot, Unsuitable
from reindrive.scene.edits import Edit, TimeLapse, apply_edits
from reindrive.scene.edits.motion import ego_actor
from reindrive.scene.labels import area, inside_image, projected_boxes
from reindrive.scene.newcomers import AddedActor
from reindrive.scene.road import clash
from reindrive.scene.scene import Actor, Scene

MAX_CANDIDATES = 16
WELL_SEEN_POINTS = 1000
LARGE_ENOUGH = 0.3
"""The side of an actor's box, as a share of the image's, beyond which nearer is no better."""


def best_start(scene: Scene, clip: Clip, camera: str | None, edits: Sequence[Edit]) -> int:
    last = max(scene.frames - clip.frames, 0)
    edits = [edit for edit in edits if not isinstance(edit, TimeLapse)]  # it would count as an edit of every actor
    scores, reason = {}, "the edited actors are never in view; change camera or the edits."
    for start in torch.linspace(0, last, MAX_CANDIDATES).round().long().unique().tolist():
        try:
            shot = Shot.of(scene, clip, start, camera)
            scores[start] = _score(scene, apply_edits(scene, shot, edits), shot)
        except Unsuitable as error:
            reason = str(error)
    if not any(scores.values()):
        raise Unsuitable(f"no start suits this scenario: {reason}")
    return int(max(scores, key=scores.__getitem__))


def _score(scene: Scene, edited: Scene, shot: Shot) -> float:
    """High where the edited actors are large, well observed and unhidden, and run through nothing."""
    recorded = {actor.id: actor for actor in scene.actors}
    moved = [actor for actor in edited.actors if actor is not recorded.get(actor.id)]
    # A removed actor is judged by how well it showed.
    shown = [a if a.present[shot.frames[-1]] else recorded.get(a.id, a) for a in edited.actors]
    prominence = _prominence(replace(edited, actors=tuple(shown)), shot) if shown else torch.zeros(0)
    by_id = {actor.id: float(value) for actor, value in zip(shown, prominence, strict=True)}
    if moved:
        score = min(by_id[actor.id] * _worth(actor) for actor in moved)
    else:  # any window shows an edit of the ego, and one with a vehicle gives the judge something to read
        score = 0.01 + max((by_id[actor.id] for actor in shown if actor.is_vehicle), default=0)
    if edited.world_from_ego is not scene.world_from_ego or moved:
        ego = replace(ego_actor(edited), size_m=torch.tensor([4.0, 1.8, 1.5]))
        score /= 1 + 10 * max(clash(edited, shot, actor, scene) for actor in (ego, *moved))
    return score


def _worth(actor: Actor) -> float:
    """A recorded actor is preferred to an added one, which the reference image does not show."""
    if isinstance(actor, AddedActor):
        return 0.3
    return min(int(actor.points.rgb.any(1).sum()) / WELL_SEEN_POINTS, 1) ** 0.5


def _prominence(scene: Scene, shot: Shot) -> Tensor:
    """[A]: the size in the image, less what its border cuts off and nearer actors cover, over the frames."""
    whole = projected_boxes(scene, shot)
    boxes = inside_image(whole, shot.camera)
    centres = shot.stacked(scene.actors)[1][..., :3, 3]
    distance = transform(scene.camera_from_world(shot.camera_name, shot.frames), centres).norm(dim=-1)
    one, other = boxes[:, :, None], boxes[:, None]
    shared = area(torch.cat([one[..., :2].maximum(other[..., :2]), one[..., 2:].minimum(other[..., 2:])], dim=-1))
    covered = (shared * (distance[:, None] < distance[:, :, None])).amax(2)
    side = (area(boxes) / (shot.camera.height * shot.camera.width)).sqrt().clamp(max=LARGE_ENOUGH)
    return (side * (area(boxes) - covered) / area(whole).clamp(min=1e-6)).mean(0)
