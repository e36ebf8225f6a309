"""Sort LiDAR sweeps into the static world and each actor's own cloud."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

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


def fuse(scene: Scene, sweeps: Iterable[tuple[int, Tensor]], coloured: bool = True) -> Scene:
    """Give a scene of poses and boxes its points. A sweep is a frame and points [N, 3] in the ego frame."""
    actors = [_stay_if_parked(actor, scene.times_s) for actor in scene.actors]
    static = [torch.empty(0, 3)]
    clouds: list[list[Points]] = [[] for _ in actors]
    frames = []
    for frame, points_ego in sweeps:
        frames.append(frame)
        points = transform(scene.world_from_ego[frame], points_ego)
        free, along = torch.ones(len(points), dtype=torch.bool), points[:, 0].sort()
        for actor, cloud in zip(actors, clouds, strict=True):
            if actor.present[frame]:
                index, points_box = _inside(actor, frame, points, along, free)
                free[index] = False
                cloud.append(Points.black(points_box, frame=frame if actor.category in DEFORMING else ALWAYS))
        static.append(points[free])
    fused = [replace(actor, points=Points.join(cloud)) for actor, cloud in zip(actors, clouds, strict=True)]
    fused = [a if a.category in DEFORMING else replace(a, points=_thin(a.points, ACTOR_VOXEL_M)) for a in fused]
    scene = replace(scene, actors=tuple(fused), static=_thin(Points.black(torch.cat(static)), STATIC_VOXEL_M))
    if coloured and frames and scene.cameras:
        scene = colour_points(scene, sorted(frames))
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


def _inside(actor: Actor, frame: int, points: Tensor, along: Any, free: Tensor) -> tuple[Tensor, Tensor]:
    """The index and box-frame position of the free world points that lie on the actor. `along` sorts their x."""
    half = actor.size_m / 2 + BOX_MARGIN_M
    world_from_box = actor.world_from_box[frame]
    first, stop = torch.searchsorted(along.values, world_from_box[0, 3] + half.norm() * torch.tensor([-1, 1])).tolist()
    near = along.indices[first:stop]
    local = transform(invert(world_from_box), points[near])
    inside = free[near] & (local.abs() <= half).all(1) & (local[:, 2] > GROUND_CLEARANCE_M - actor.size_m[2] / 2)
    index, order = near[inside].sort()
    return index, local[inside][order]


def _thin(points: Points, voxel_m: float) -> Points:
    """Keep the first point of each voxel, in an order that keeps neighbours together for the renderer."""
    keys, order = torch.cat([_voxel_keys(part / voxel_m) for part in points.xyz.split(2**17)]).sort(stable=True)
    first = torch.ones_like(keys, dtype=torch.bool)
    first[1:] = keys[1:] != keys[:-1]
    return points[order[first]]


def _voxel_keys(scaled: Tensor) -> Tensor:
    """Columns of 64 by 64 voxels, one after the other. The world's keys reach 80 km out and 10 km up."""
    x, y, z = scaled.floor().long().T
    x, y, z = x + 2**21, y + 2**21, z + 2**18
    return (x >> 6) << 47 | (y >> 6) << 31 | z << 12 | (x & 63) << 6 | y & 63
