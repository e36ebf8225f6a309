"""Which actor an edit means."""

import torch

from reindrive.config.errors import UserError, unknown
from reindrive.geometry import invert, transform
from reindrive.scene.clip import Shot
from reindrive.scene.scene import Actor, Scene

EGO = "ego"
HALF_LANE_M = 1.8


def select_actor(scene: Scene, shot: Shot, word: str) -> str:
    """The id that `word` names: an actor id, `ego`, `nearest` or `lead`."""
    actors = {actor.id: actor for actor in scene.actors}
    if word in actors:
        if not actors[word].present[shot.frames].any():
            seen = actors[word].present.nonzero()[:, 0].tolist()
            span = f"frames {seen[0]} to {seen[-1]}" if seen else "no frame"
            raise UserError(f"actor '{word}' is in {span}, outside this clip; change start or choose another actor.")
        return word
    word = word.lower()
    if word == EGO:
        return EGO
    if word not in ("nearest", "lead"):
        raise UserError(unknown("actor", word, ["nearest", "lead", EGO, *actors]) + " `reindrive inspect` shows ids.")
    vehicles = [actor for actor in scene.actors if actor.is_vehicle and len(actor.points)]
    if word == "lead":
        vehicles = [actor for actor in vehicles if _is_ahead_in_lane(scene, shot, actor)]
    sightings = {actor.id: _distances_in_view(scene, shot, actor) for actor in vehicles}
    longest = max(map(len, sightings.values()), default=0)
    if not longest:
        where = "ahead in the ego's lane" if word == "lead" else "in view"
        raise UserError(f"no vehicle is {where} to be '{word}'; change start or camera, or give an actor id.")
    # A car that leaves the picture at once is near, and useless as the subject of a clip.
    staying = [name for name, seen in sightings.items() if len(seen) >= 0.75 * longest]
    return min(staying, key=lambda name: float(sightings[name].mean()))


def _distances_in_view(scene: Scene, shot: Shot, actor: Actor) -> torch.Tensor:
    """The distance to the actor's centre in each frame of the shot that shows it."""
    world_from_camera = scene.world_from_camera(shot.camera_name, shot.frames)
    centres = (invert(world_from_camera) @ actor.world_from_box[shot.frames])[actor.present[shot.frames], :3, 3]
    return centres[shot.camera.locate(centres)[0]].norm(dim=1)


def _is_ahead_in_lane(scene: Scene, shot: Shot, actor: Actor) -> bool:
    first = shot.frames[0]
    forward, left, _ = transform(invert(scene.world_from_ego[first]), actor.world_from_box[first, None, :3, 3])[0]
    return bool(actor.present[first] and forward > 0 and abs(left) < HALF_LANE_M)
