"""The 2D boxes of labels. Points leave gaps, through which hidden actors show and near ones fall apart, so each actor
is taken as two convex solids around its points: one below its waist and one above."""

import math
from itertools import product

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import max_pool2d

from reindrive.geometry import Camera
from reindrive.render.points import NOBODY, Rendering
from reindrive.scene import Actor, Scene, Shot
from reindrive.scene.labels import area, inside_image, projected_boxes

Array = NDArray[np.float32]
DIRECTIONS = torch.tensor([signs for signs in product((-1.0, 0.0, 1.0), repeat=3) if any(signs)])
"""The normals of the solid's faces, in a box that is scaled to reach from -1 to 1."""
WAIST = 0.3
LEAST_VEHICLE = [(0.97, 0.85, -0.6), (0.97, 0.85, 0.0), (0.65, 0.95, -1.0), (0.4, 0.85, WAIST), (0.25, 0.7, 1.0)]
LEAST_OTHER = [(0.6, 0.6, -1.0), (0.4, 0.4, WAIST), (0.25, 0.25, 1.0)]
"""Corners that any such actor reaches, either side of both axes. A distant one has too few points to show them."""
MAX_POINTS = 4000
MIN_VISIBLE_SHARE = 0.05
CLOSING_ROWS = 120
"""Gaps in the static world are closed on a grid of about this many rows."""
STATIC_SLACK = 0.05
"""How much nearer than an actor the static world must be to hide it, as the road under its wheels is not."""


def visible_extents(scene: Scene, shot: Shot, rendering: Rendering) -> tuple[Tensor, Tensor]:
    """Each actor's box [T, A, 4] around what nothing hides, or zeros, and the share [T, A] that this is of it."""
    windows = inside_image(projected_boxes(scene, shot), shot.camera)
    boxes, shares = torch.zeros_like(windows), torch.zeros(windows.shape[:2])
    in_view = area(windows) > 0
    reach = {n: _reach(scene.actors[n]) for n in in_view.any(0).nonzero()[:, 0].tolist() if len(scene.actors[n].points)}
    for index, frame in enumerate(shot.frames):
        nearness = _static_nearness(rendering.depth_m[index], rendering.actor[index]) * (1 - STATIC_SLACK)
        camera_from_world, solids = scene.camera_from_world(shot.camera_name, frame), {}
        for number in (n for n in reach if in_view[index, n]):
            actor, (left, top, right, bottom) = scene.actors[number], windows[index, number].tolist()
            window = slice(int(top), math.ceil(bottom)), slice(int(left), math.ceil(right))
            own = _nearness(actor, reach[number], camera_from_world @ actor.world_from_box[frame], shot.camera, window)
            np.maximum(nearness[window], own, out=nearness[window])
            solids[number] = window, own
        for number, (window, own) in solids.items():
            rows, columns = np.nonzero((own > 0) & (own >= nearness[window]))
            shares[index, number] = share = len(rows) / max(int(np.count_nonzero(own)), 1)
            if share >= MIN_VISIBLE_SHARE:
                edges = torch.tensor([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
                boxes[index, number] = edges + torch.tensor([window[1].start, window[0].start] * 2)
    return boxes, shares


def _reach(actor: Actor) -> Tensor:
    """[2, D]: how far each solid reaches in each direction. They stay within the box."""
    signs = torch.tensor([(x, y, 1) for x, y in product((-1, 1), repeat=2)])
    least = (torch.tensor(LEAST_VEHICLE if actor.is_vehicle else LEAST_OTHER)[:, None] * signs).flatten(0, 1)
    # Completed points are left out: a boot mirrored onto the bonnet would hide what is really seen over it.
    observed = actor.points.xyz[~actor.points.completed]
    some = (2 * observed[:: len(observed) // MAX_POINTS + 1] / actor.size_m).clamp(-1, 1)
    points = torch.cat([least, some, some * torch.tensor([1, -1, 1])])
    return torch.stack([(DIRECTIONS @ points[side * (points[:, 2] - WAIST) >= 0].T).amax(1) for side in (-1, 1)])


def _nearness(
    actor: Actor, reach: Tensor, camera_from_box: Tensor, camera: Camera, window: tuple[slice, slice]
) -> Array:
    """The inverse depth of the solids in a window of the image, or 0. On each face it is linear in the pixel."""
    rotation, centre = camera_from_box[:3, :3].numpy(), camera_from_box[:3, 3].numpy()
    normals = (2 * DIRECTIONS.numpy() / actor.size_m.numpy()) @ rotation.T
    rows, columns = (np.arange(span.start, span.stop, dtype=np.float32) + 0.5 for span in window)
    right, down = (columns - camera.cx) / camera.fx, (rows[:, None] - camera.cy) / camera.fy
    x, y, z = normals.T[..., None, None]
    along_rays, nearness = x * right + (y * down + z), np.zeros((len(rows), len(columns)), np.float32)
    for offsets in reach.numpy() + normals @ centre:
        front, back = offsets < 0, offsets > 0
        if front.any():  # or the camera is inside it
            enter = (along_rays[front] / offsets[front, None, None]).min(0)
            leave = (along_rays[back] / offsets[back, None, None]).max(0, initial=0)
            np.maximum(nearness, enter, out=nearness, where=enter > leave)
    return nearness


def _static_nearness(depth_m: Tensor, actor: Tensor) -> Array:
    nearness = (1 / depth_m).where(actor == NOBODY, 0)
    step = max(len(nearness) // CLOSING_ROWS, 1)
    coarse = max_pool2d(nearness[None], step, ceil_mode=True)
    closed = -max_pool2d(-max_pool2d(coarse, 3, 1, 1), 3, 1, 1)[0]
    return closed.numpy().repeat(step, 0).repeat(step, 1)[: len(nearness), : nearness.shape[1]]
