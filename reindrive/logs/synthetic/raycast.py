"""Rays against unions of convex solids. Vectors are columns: R rays are [3, R]."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
Vector = Sequence[float] | NDArray[np.floating]
Paint = Callable[[Array, Array], Array]
"""From points and normals [3, R] in the body's frame to colours [3, R] or [3, 1]."""


@dataclass(frozen=True, eq=False)
class Solid:
    """The points p with `normals @ p <= offsets`."""

    normals: Array
    offsets: Array
    paint: Paint


class Body:
    """Solids within a box of `size_m` about the origin."""

    def __init__(self, size_m: Vector, solids: list[Solid]) -> None:
        self.size_m = np.asarray(size_m, np.float32)
        self.radius_m = float(np.linalg.norm(self.size_m)) / 2
        self.solids = solids
        # Repeating a solid's planes changes nothing, and lets all solids be tested in one product.
        self.planes = max(len(solid.offsets) for solid in solids)
        self.normals = np.concatenate([np.resize(solid.normals, (self.planes, 3)) for solid in solids])
        self.offsets = np.concatenate([np.resize(solid.offsets, self.planes) for solid in solids])

    def crossings(self, origins: Array, directions: Array) -> tuple[Array, Array]:
        """Where rays enter each plane [solid, plane, R] and each solid [solid, R], which is infinite for a miss."""
        shape = (len(self.solids), self.planes, -1)
        slope = (self.normals @ directions).reshape(shape)
        with np.errstate(divide="ignore", invalid="ignore"):
            crossing = (self.offsets[:, None] - self.normals @ origins).reshape(shape) / slope
        inward = np.signbit(slope)
        entries = np.where(inward, crossing, -np.inf)
        enter, leave = entries.max(1), np.where(inward, np.inf, crossing).min(1)
        return entries, np.where((enter < leave) & (enter > 0), enter, np.inf)


Placed = tuple[Body, Array]
"""A body and its `world_from_body`."""


def _candidates(placed: Placed, origins: Array, directions: Array) -> tuple[NDArray[np.intp], Array, Array]:
    """The rays that meet the body's bounding sphere: their index, origins and directions in its frame."""
    body, world_from_body = placed
    to_centre = world_from_body[:3, 3:] - origins
    clear = (to_centre * to_centre).sum(0) - body.radius_m**2
    if origins.shape[1] == 1:
        near = to_centre[:, 0] @ directions > (np.sqrt(clear[0]) if clear[0] > 0 else -np.inf)
    else:
        near = (directions[:, 0] @ to_centre > np.sqrt(np.maximum(clear, 0))) | (clear < 0)
    index = np.flatnonzero(near)
    origins, directions = (v.take(index, axis=1) if v.shape[1] > 1 else v for v in (-to_centre, directions))
    return index, world_from_body[:3, :3].T @ origins, world_from_body[:3, :3].T @ directions


def cast(bodies: list[Placed], origin: Array, directions: Array, limit: Array) -> tuple[Array, Array, Array]:
    """The distance [R], normal and colour [3, R] of the first body on unit rays from one origin [3, 1].

    A ray that meets none before its `limit` keeps that as its distance.
    """
    distance = limit.copy()
    normal, colour = np.zeros_like(directions), np.zeros_like(directions)
    for placed in sorted(bodies, key=lambda placed: float(np.linalg.norm(placed[1][:3, 3:] - origin))):
        body, world_from_body = placed
        index, start, heading = _candidates(placed, origin, directions)
        still_open = distance[index] > np.linalg.norm(start) - body.radius_m
        index, heading = index[still_open], heading[:, still_open]
        if not len(index):
            continue
        entries, enter = body.crossings(start, heading)
        first = enter.min(0)
        nearer = first < distance[index]
        distance[index[nearer]] = first[nearer]
        for number, solid in enumerate(body.solids):
            hit = np.flatnonzero(nearer & (enter[number] == first))
            if len(hit):
                faces = body.normals[number * body.planes + entries[number][:, hit].argmax(0)].T
                normal[:, index[hit]] = world_from_body[:3, :3] @ faces
                colour[:, index[hit]] = solid.paint(start + heading[:, hit] * first[hit], faces)
    return distance, normal, colour


def blocked(bodies: list[Placed], origins: Array, direction: Array) -> NDArray[np.bool_]:
    """Whether a body lies on each of the parallel rays from `origins` [3, R] along a unit `direction` [3, 1]."""
    result = np.zeros(origins.shape[1], bool)
    if origins.shape[1] > 1:
        for placed in bodies:
            index, starts, heading = _candidates(placed, origins, direction)
            if len(index):
                result[index] |= np.isfinite(placed[0].crossings(starts, heading)[1]).any(0)
    return result
