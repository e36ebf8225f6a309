"""A short digest of content, by which a finished video is told from a stale one."""

import hashlib
from collections.abc import Iterable

from torch import Tensor

from reindrive.config.seeds import digest
from reindrive.scene.scene import Scene


def digest_tensors(tensors: Iterable[Tensor]) -> str:
    hashed = hashlib.sha256()
    for tensor in tensors:
        hashed.update(tensor.contiguous().numpy().data)
    return hashed.hexdigest()[:14]


def fingerprint_of(scene: Scene) -> str:
    """Of the poses, cameras and points. The points' colours stand for the images."""
    tensors = [scene.times_s, scene.world_from_ego, scene.static.xyz, scene.static.rgb]
    tensors += [scene.world_from_camera(name, range(scene.frames)) for name in scene.cameras]
    for actor in scene.actors:
        tensors += [actor.size_m, actor.world_from_box, actor.present, actor.points.xyz, actor.points.rgb]
    lenses = {name: (c.height, c.width, c.fx, c.fy, c.cx, c.cy) for name, c in scene.cameras.items()}
    return digest(digest_tensors(tensors), lenses, [(actor.id, actor.category) for actor in scene.actors])
