"""Bundled shapes, for an actor of a kind that the scene lacks. Each is a few convex parts in flat colours."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise, product

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import ConvexHull

from reindrive.scene.scene import Points

Colour = tuple[float, float, float]
Part = tuple[NDArray[np.float64], Colour]
"""The convex hull of some vertices [N, 3], in one colour."""

BLACK, GLASS, SKIN, DENIM = (0.1, 0.1, 0.11), (0.13, 0.19, 0.26), (0.8, 0.6, 0.48), (0.18, 0.24, 0.4)
VEHICLES = {  # length, width, height, height of the waist, length of the bonnet and of the boot; colour
    "car": (4.4, 1.8, 1.45, 0.9, 1.05, 0.55, (0.2, 0.35, 0.7)),
    "van": (5.0, 1.95, 2.1, 1.2, 0.7, 0.02, (0.85, 0.85, 0.82)),
    "truck": (5.4, 2.0, 1.9, 1.15, 1.2, 1.9, (0.6, 0.2, 0.15)),
    "bus": (11.5, 2.5, 3.1, 1.5, 0.02, 0.02, (0.85, 0.65, 0.15)),
}
CATEGORIES = (*VEHICLES, "pedestrian", "cyclist")


@dataclass(frozen=True, eq=False)
class Prop:
    size_m: NDArray[np.float32]
    planes: list[NDArray[np.float32]]
    """Per part [P, 4]: the points p with `planes @ (p, 1) <= 0`, about the centre of the box."""
    colours: list[Colour]
    points: Points


@cache
def prop(category: str) -> Prop:
    parts = _vehicle(category) if category in VEHICLES else {"pedestrian": _pedestrian, "cyclist": _cyclist}[category]()
    everything = np.concatenate([vertices for vertices, _ in parts])
    low, high = everything.min(0), everything.max(0)
    hulls, colours = [ConvexHull(vertices - (low + high) / 2) for vertices, _ in parts], [part[1] for part in parts]
    planes = [np.unique(hull.equations.round(6), axis=0).astype(np.float32) for hull in hulls]
    spacing_m = max(0.015, float(high[0] - low[0]) / 180)
    points = Points.join([_surface(hull, colour, spacing_m) for hull, colour in zip(hulls, colours, strict=True)])
    for part in map(torch.from_numpy, planes):  # what lies within another part would show between the points
        points = points[(points.xyz @ part[:, :3].T + part[:, 3]).amax(1) > -0.005]
    return Prop((high - low).astype(np.float32), planes, colours, points)


def _surface(hull: ConvexHull, colour: Colour, spacing_m: float) -> Points:
    """A regular grid on each triangle, lit from above."""
    xyz, rgb = [], []
    for corners, plane in zip(hull.points[hull.simplices], hull.equations, strict=True):
        opposite = np.linalg.norm(np.roll(corners, 1, 0) - np.roll(corners, 2, 0), axis=1)
        origin, *others = np.roll(corners, -int(opposite.argmax()), 0)
        edges = np.array(others) - origin
        steps = [np.linspace(0, 1, int(np.linalg.norm(edge) / spacing_m) + 2) for edge in edges]
        shares = np.stack(np.meshgrid(*steps), -1).reshape(-1, 2)
        xyz.append(origin + shares[shares.sum(1) <= 1 + 1e-6] @ edges)
        rgb.append(np.tile(255 * np.array(colour) * (0.8 + 0.2 * plane[2]), (len(xyz[-1]), 1)))
    points = Points.black(torch.from_numpy(np.concatenate(xyz)).float())
    points.rgb.copy_(torch.from_numpy(np.concatenate(rgb)))
    return points


def _block(low: ArrayLike, high: ArrayLike) -> NDArray[np.float64]:
    return np.array(list(product(*np.stack([low, high], axis=1))), float)


def _rods(joints: ArrayLike, radius_m: float, colour: Colour) -> list[Part]:
    cube = _block([-radius_m] * 3, [radius_m] * 3)
    return [(np.concatenate([one + cube, other + cube]), colour) for one, other in pairwise(np.array(joints))]


def _ring(centre: ArrayLike, radius_m: float) -> NDArray[np.float64]:
    angles = np.linspace(0, 2 * np.pi, 13)
    return np.array(centre) + radius_m * np.stack([np.cos(angles), 0 * angles, np.sin(angles)], axis=1)


def _vehicle(category: str) -> list[Part]:
    length, width, height, waist, bonnet, boot, coat = VEHICLES[category]
    x, y, radius = length / 2, width / 2, 0.24 + 0.06 * height
    roof = _block(
        (boot - x + min(boot, 0.5), 0.15 - y, height - 0.06), (x - bonnet - min(bonnet, 0.6), y - 0.15, height)
    )
    cabin = np.concatenate([roof[::2], _block((boot - x, 0.05 - y, waist), (x - bonnet, y - 0.05, waist))])
    parts = [(_block((0.02 - x, 0.03 - y, 0.25), (x - 0.02, y - 0.03, waist)), coat), (cabin, GLASS), (roof, coat)]
    for end, side in product((-1, 1), repeat=2):
        faces = [_ring((end * 0.62 * x, side * across, radius), radius) for across in (y - 0.24, y)]
        lamp = _block((end * (x - 0.1), side * (y - 0.5), waist - 0.3), (end * x, side * (y - 0.08), waist - 0.12))
        parts += [(np.concatenate(faces), BLACK), (lamp, (1, 1, 0.85) if end > 0 else (0.9, 0.1, 0.07))]
    return parts


def _pedestrian() -> list[Part]:
    coat = (0.75, 0.2, 0.15)
    parts = [(_block((-0.12, -0.2, 0.88), (0.12, 0.2, 1.48)), coat), *_head(0.0, 1.5, BLACK)]
    for side in (-1, 1):  # in mid-stride
        legs = [(0, 0.1 * side, 0.88), (0.04 + 0.12 * side, 0.1 * side, 0.5), (0.24 * side, 0.1 * side, 0.07)]
        parts += _rods(legs, 0.07, DENIM) + _rods([(0, 0.25 * side, 1.4), (-0.2 * side, 0.26 * side, 0.9)], 0.045, coat)
    return parts


def _cyclist() -> list[Part]:
    coat, rear, front, crank = (0.9, 0.75, 0.1), (-0.53, 0, 0.35), (0.53, 0, 0.35), (-0.08, 0, 0.3)
    saddle, stem = (-0.24, 0, 0.92), (0.36, 0, 1.0)
    parts = [part for hub in (rear, front) for part in _rods(_ring(hub, 0.32), 0.03, BLACK)]
    parts += _rods([saddle, rear, crank, saddle, stem, crank], 0.025, (0.15, 0.4, 0.7))
    parts += _rods([front, stem], 0.025, BLACK) + _rods([(0.36, -0.28, 1.02), (0.36, 0.28, 1.02)], 0.02, BLACK)
    parts += _rods([(-0.2, 0, 1.08), (0.02, 0, 1.35)], 0.15, coat) + _head(0.14, 1.5, (0.9, 0.9, 0.9))
    for side in (-1, 1):
        legs = [
            (-0.2, 0.12 * side, 0.98),
            (0.1, 0.14 * side, 0.75 + 0.08 * side),
            (-0.05, 0.14 * side, 0.35 + 0.12 * side),
        ]
        parts += _rods(legs, 0.06, DENIM) + _rods([(0.06, 0.2 * side, 1.4), (0.36, 0.24 * side, 1.06)], 0.04, coat)
    return parts


def _head(x: float, chin: float, top: Colour) -> list[Part]:
    face = _block((x - 0.09, -0.08, chin - 0.02), (x + 0.1, 0.08, chin + 0.18))
    return [(face, SKIN), (_block((x - 0.11, -0.09, chin + 0.16), (x + 0.1, 0.09, chin + 0.25)), top)]
