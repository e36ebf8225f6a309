"""Sort LiDAR sweeps into the static world and each actor's own cloud."""

from collections.abc import Iterable
from dataclasses import replace

import torch
from torch import Tensor

from reindrive.geometry import invert, transform
from reindrive.logs.colouring import BOX_MARGIN_M, colour_points
from reindrive.logs.mirroring import mirror_completion
from reindrive.scene import Actor, Points, Scene
from reindrive.scene.scene import ALWAYS, DEFORMING

STATIC_VOXEL_M = 0.04
ACTOR_VOXEL_M = 0.02
GROUND_CLEARANCE_M = 0.12
PARKED_WITHIN_M = 0.5
PARKED_FOR_S = 1.0


def fuse(scene: Scene, sweeps: Iterable[tuple[int, Tensor]]) -> Scene:
    """Give a scene of poses and boxes its coloured points. A sweep is a frame and points [N, 3] in the ego frame."""
    actors = [_stay_if_parked(actor, scene.times_s) for actor in scene.actors]
    static: list[Tensor] = []
    clouds: list[list[Points]] = [[] for _ in actors]
    frames = []
    for frame, points_ego in sweeps:
        frames.append(frame)
        points = transform(scene.world_from_ego[frame], points_ego)
        free = torch.ones(len(points), dtype=torch.bool)
        for actor, cloud in zip(actors, clouds, strict=True):
            if actor.present[frame]:
                index, points_box = _inside(actor, frame, points, free)
                free[index] = False
                cloud.append(Points.black(points_box, frame=frame if actor.category in DEFORMING else ALWAYS))
        static.append(points[free])
    fused = [replace(actor, points=Points.join(cloud)) for actor, cloud in zip(actors, clouds, strict=True)]
    fused = [a if a.category in DEFORMING else replace(a, points=_thin(a.points, ACTOR_VOXEL_M)) for a in fused]
    scene = replace(scene, actors=tuple(fused), static=_thin(Points.black(torch.cat(static)), STATIC_VOXEL_M))
    scene = colour_points(scene, frames)
    return replace(scene, actors=tuple(mirror_completion(a) if a.is_vehicle else a for a in scene.actors))


def _stay_if_parked(actor: Actor, times_s: Tensor) -> Actor:
    """Keep a parked vehicle in the frames that do not label it, where its points would become a static ghost."""
    labelled = actor.present.nonzero()[:, 0]
    if not actor.is_vehicle or not len(labelled) or times_s[labelled[-1]] - times_s[labelled[0]] < PARKED_FOR_S:
        return actor
    centres = actor.world_from_box[labelled, :2, 3]
    strays = (centres - centres.median(0).values).norm(dim=1).quantile(0.9)  # a few labels are always off
    if max(strays, centres[0].dist(centres[-1])) > PARKED_WITHIN_M:
        return actor
    nearest = labelled[(torch.arange(len(times_s))[:, None] - labelled).abs().argmin(1)]
    return replace(
        actor,
        world_from_box=actor.world_from_box[nearest],
        course_rad=actor.course_rad[nearest],
        present=torch.ones_like(actor.present),
    )


def _inside(actor: Actor, frame: int, points: Tensor, free: Tensor) -> tuple[Tensor, Tensor]:
    """The index and box-frame position of the free world points that lie on the actor."""
    half = actor.size_m / 2 + BOX_MARGIN_M
    world_from_box = actor.world_from_box[frame]
    near = (free & ((points[:, 0] - world_from_box[0, 3]).abs() < half.norm())).nonzero()[:, 0]
    local = transform(invert(world_from_box), points[near])
    inside = (local.abs() <= half).all(1) & (local[:, 2] > GROUND_CLEARANCE_M - actor.size_m[2] / 2)
    return near[inside], local[inside]


def _thin(points: Points, voxel_m: float) -> Points:
    """Keep the first point of each voxel."""
    x, y, z = ((points.xyz / voxel_m).floor().long() + 2**20).unbind(1)
    keys, order = (x << 42 | y << 21 | z).sort(stable=True)
    first = torch.ones_like(keys, dtype=torch.bool)
    first[1:] = keys[1:] != keys[:-1]
    return points[order[first]]
