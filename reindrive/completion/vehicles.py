"""Complete the vehicles that a shot shows."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from weakref import WeakKeyDictionary

import torch

from reindrive.completion.network import AdaPoinTr
from reindrive.completion.shell import Shell
from reindrive.config.errors import UserError, unknown
from reindrive.config.files import digest_of, find_weights
from reindrive.geometry import box_corners, transform
from reindrive.geometry.camera import NEAR_M
from reindrive.scene import Actor, Points, Scene, Shot
from reindrive.scene.scene import POINT_RADIUS

DEFAULT_COMPLETION = "nano"
WITHOUT_WEIGHTS = ("none", "mirror")
MIN_HEIGHT_PX = 8
"""A vehicle that is never drawn taller keeps its mirrored points."""
NEAREST_M = 2.0
"""A vehicle that comes closer gets no denser."""
POINTS_PER_DOT = 2.0
"""Across the width of one drawn point. To be seen through, a vehicle needs a gap in both its near and far side."""
CLEARANCE_DOTS, MAX_CLEARANCE_M = 1.0, 0.25


class Completer:
    """A network, and the shells that it has made. Edits move a vehicle's points without copying them."""

    def __init__(self, network: AdaPoinTr) -> None:
        self.network = network
        self._shells: WeakKeyDictionary[Points, Shell] = WeakKeyDictionary()

    def __call__(self, actor: Actor, dot_m: float) -> Actor:
        """The actor, opaque where a point is drawn `dot_m` wide."""
        observed = _observed(actor).points
        if not len(observed):
            return actor
        if actor.points not in self._shells:
            coloured = observed.xyz[(observed.rgb > 0).any(1)]
            self._shells[actor.points] = Shell.around(observed.xyz, coloured, actor.size_m, self.network)
        # The nearest point takes a whole dot, so on a slope a black one must lie a dot deep to stay hidden.
        xyz = self._shells[actor.points].points(dot_m / POINTS_PER_DOT, min(CLEARANCE_DOTS * dot_m, MAX_CLEARANCE_M))
        return replace(actor, points=Points.join([observed, Points.black(xyz, completed=True)]))


def find_completion(completion: str) -> Path | None:
    """The folder of the model, or None for `none` and `mirror`."""
    if completion.lower() in WITHOUT_WEIGHTS:
        return None
    for name in (completion, completion.lower()):
        if (folder := Path(find_weights(name, "completion"))).joinpath("completion.json").is_file():
            return folder.resolve()
    raise UserError(
        unknown("completion", completion, (*WITHOUT_WEIGHTS, "nano"))
        + " Or give a folder with completion.json, which `reindrive completion` writes."
    )


def completion_digest(completion: str) -> str:
    """Changes when the model's weights do, for the names of caches and for resuming."""
    return digest_of(folder) if (folder := find_completion(completion)) else completion.lower()


def load_completer(completion: str) -> Completer | None:
    """Each model is loaded once in a process."""
    folder = find_completion(completion)
    return _load(folder, digest_of(folder)) if folder else None


@lru_cache(maxsize=2)
def _load(folder: Path, digest: str) -> Completer:
    return Completer(AdaPoinTr.load(folder))


def complete_vehicles(scene: Scene, shot: Shot, completion: str) -> Scene:
    """`completion` is none, mirror, nano or a model's folder. A fused scene's vehicles are already mirrored."""
    if completion.lower() == "none":
        return replace(scene, actors=tuple(map(_observed, scene.actors)))
    if not (completer := load_completer(completion)):
        return scene
    camera = shot.camera
    camera_from_world = scene.camera_from_world(shot.camera_name, shot.frames)
    dot_px = max(1.5 * POINT_RADIUS * min(camera.height, camera.width), 1)
    actors = list(scene.actors)
    for index, actor in enumerate(actors):
        depth_m = _nearest_in_view(actor, shot, camera_from_world) if actor.is_vehicle else torch.inf
        if actor.size_m[2] * camera.fy / depth_m >= MIN_HEIGHT_PX:
            actors[index] = completer(actor, dot_px * depth_m / camera.fy)
    return replace(scene, actors=tuple(actors))


def _observed(actor: Actor) -> Actor:
    return replace(actor, points=actor.points[~actor.points.completed])


def _nearest_in_view(actor: Actor, shot: Shot, camera_from_world: torch.Tensor) -> float:
    """The least depth of the box over the frames in which it may be in view; infinite if there are none."""
    camera, frames = shot.camera, list(shot.frames)
    x, y, z = transform(camera_from_world @ actor.world_from_box[frames], box_corners(actor.size_m)).unbind(-1)
    u, v = x * camera.fx + z * camera.cx, y * camera.fy + z * camera.cy
    beyond = torch.stack([u < 0, u > camera.width * z, v < 0, v > camera.height * z, z < NEAR_M]).all(-1).any(0)
    return max(float(z.amin(1).where(actor.present[frames] & ~beyond, torch.inf).min()), NEAREST_M)
