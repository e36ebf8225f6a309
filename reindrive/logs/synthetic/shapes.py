"""Vehicles, pedestrians, buildings and trees, each drawn at random."""

import colorsys
from itertools import product

import numpy as np
from numpy.random import Generator

from reindrive.logs.synthetic.raycast import Array, Body, Paint, Solid, Vector
from reindrive.scene.props import prop

Plane = tuple[Vector, Vector]
"""An outward direction and a point on the plane."""


def rgb(red: float, green: float, blue: float) -> Array:
    return np.array([[red], [green], [blue]], np.float32)


GLASS, RUBBER, STEEL, TRIM = rgb(0.13, 0.19, 0.26), rgb(0.07, 0.07, 0.08), rgb(0.72, 0.72, 0.75), rgb(0.16, 0.16, 0.17)
HEADLAMP, TAIL_LAMP, PLATE = rgb(1.4, 1.4, 1.1), rgb(1.3, 0.12, 0.08), rgb(0.95, 0.95, 0.85)

# Category, then in metres: length, width, height, height of the waist, length of the bonnet, of the boot, and how far
# the rear window leans in.
VEHICLE_KINDS = [
    ("car", 4.5, 1.8, 1.45, 0.92, 1.05, 0.65, 0.6),  # saloon
    ("car", 3.9, 1.75, 1.5, 0.92, 0.85, 0.05, 0.45),  # hatchback
    ("car", 4.6, 1.9, 1.72, 1.08, 1.1, 0.05, 0.25),  # off-roader
    ("truck", 5.0, 1.9, 1.75, 1.1, 1.15, 1.6, 0.1),  # pickup
    ("van", 4.9, 1.95, 2.05, 1.2, 0.65, 0.02, 0.08),
]
VEHICLE_SHARES = [0.33, 0.27, 0.2, 0.1, 0.1]


def random_colour(rng: Generator, saturation: tuple[float, float], value: tuple[float, float]) -> Array:
    return rgb(*colorsys.hsv_to_rgb(rng.uniform(), rng.uniform(*saturation), rng.uniform(*value)))


def plain(colour: Array) -> Paint:
    return lambda points, normals: colour


def solid(planes: list[Plane], paint: Paint) -> Solid:
    normals, points = (np.array(column, np.float32) for column in zip(*planes, strict=True))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    return Solid(normals, (normals * points).sum(1), paint)


def box(low: Vector, high: Vector) -> list[Plane]:
    return [(sign * axis, corner) for axis in np.eye(3) for sign, corner in ((-1, low), (1, high))]


def vehicle(rng: Generator) -> tuple[str, Body]:
    category, *measures = VEHICLE_KINDS[rng.choice(len(VEHICLE_KINDS), p=VEHICLE_SHARES)]
    length, width, height, waist, bonnet, boot, lean = np.array(measures) * rng.uniform(0.95, 1.05, 7)
    x, y, top = length / 2, width / 2, height / 2
    belt, sill, wheel_radius = waist - top, 0.26 - top, 0.21 * height**0.5 + 0.09
    coat = (
        random_colour(rng, (0.5, 0.9), (0.5, 0.95)) if rng.uniform() < 0.7 else random_colour(rng, (0, 0.1), (0.3, 1))
    )

    def paint_body(points: Array, normals: Array) -> Array:
        across, below_belt = np.abs(points[1]), belt - points[2]
        front, rear = normals[0] > 0.8, normals[0] < -0.8
        band = (below_belt > 0.14) & (below_belt < 0.33)
        colour = np.where((points[2] < sill + 0.13) | (front & band & (across < y - 0.5)), TRIM, coat)
        colour = np.where(band & (across > y - 0.48) & (front | rear), np.where(front, HEADLAMP, TAIL_LAMP), colour)
        return np.where(rear & (across < 0.26) & (np.abs(below_belt - 0.4) < 0.07), PLATE, colour)

    def paint_cabin(points: Array, normals: Array) -> Array:
        to_edge = np.partition(cabin.offsets[:, None] - cabin.normals @ points, 1, axis=0)[1]
        pillar = (np.abs(normals[1]) > 0.5) & (np.abs(points[0] - (boot - bonnet - 0.2) / 2) < 0.06)
        return np.where((normals[2] < 0.95) & (to_edge > 0.07) & ~pillar, GLASS, coat)

    body = box((-x, -y + 0.03, sill), (x, y - 0.03, belt))
    body += [((0.2, 0, 1), (x, 0, belt - 0.13)), ((-1, 0, 1), (-x, 0, belt - 0.08))]
    cabin = solid(
        [
            ((0, 0, -1), (0, 0, belt)),
            ((0, 0, 1), (0, 0, top)),
            ((top - belt, 0, 0.65), (x - bonnet, 0, belt)),
            ((belt - top, 0, lean), (boot - x, 0, belt)),
            *(((0, side, 0.3), (0, side * (y - 0.05), belt)) for side in (-1, 1)),
        ],
        paint_cabin,
    )
    hubs = product((0.8 - x, x - 0.85), (0.12 - y, y - 0.12), [wheel_radius - top])
    wheels = [_wheel(np.array(hub), wheel_radius) for hub in hubs]
    return category, Body((length, width, height), [solid(body, paint_body), cabin, *wheels])


def _wheel(hub: np.ndarray, radius_m: float) -> Solid:
    def paint(points: Array, normals: Array) -> Array:
        return np.where(np.hypot(points[0] - hub[0], points[2] - hub[2]) < 0.55 * radius_m, STEEL, RUBBER)

    rim = [np.array([np.cos(angle), 0, np.sin(angle)]) for angle in np.arange(8) * np.pi / 4]
    sides = [np.array([0, side, 0]) for side in (-1, 1)]
    return solid([(n, hub + radius_m * n) for n in rim] + [(n, hub + 0.12 * n) for n in sides], paint)


def pedestrian(rng: Generator) -> Body:
    top = rng.uniform(1.55, 1.9) / 2
    trousers, shirt = plain(random_colour(rng, (0.1, 0.6), (0.15, 0.5))), plain(random_colour(rng, (0.3, 1), (0.4, 1)))
    skin = plain(rgb(0.9, 0.68, 0.55) * rng.uniform(0.4, 1))
    return Body(
        (0.5, 0.55, 2 * top),
        [
            solid(box((-0.25, -0.2, -top), (0, -0.02, 0)), trousers),
            solid(box((0, 0.02, -top), (0.25, 0.2, 0)), trousers),
            solid(box((-0.15, -0.27, 0), (0.15, 0.27, top - 0.27)), shirt),
            solid(box((-0.1, -0.1, top - 0.27), (0.1, 0.1, top)), skin),
        ],
    )


def bundled(category: str) -> Body:
    """The shape that an edit gives an actor of a kind that the street lacks."""
    shape = prop(category)
    parts = zip(shape.planes, shape.colours, strict=True)
    return Body(shape.size_m, [Solid(planes[:, :3], -planes[:, 3], plain(rgb(*colour))) for planes, colour in parts])


def building(rng: Generator) -> Body:
    size = rng.uniform((10, 8, 4), (20, 12, 15))
    wall, window = random_colour(rng, (0.08, 0.35), (0.5, 0.9)), GLASS * rng.uniform(1.3, 2.4)
    bay_m, storey_m = rng.uniform(2.8, 4), rng.uniform(3, 3.6)

    def paint(points: Array, normals: Array) -> Array:
        along = np.where(np.abs(normals[0]) > 0.5, points[1], points[0]) / bay_m
        up = (points[2] + size[2] / 2) / storey_m
        return np.where((np.abs(along % 1 - 0.5) < 0.25) & (np.abs(up % 1 - 0.55) < 0.22), window, wall)

    return Body(size, [solid(box(-size / 2, size / 2), paint)])


def tree(rng: Generator) -> Body:
    radius, trunk = rng.uniform(1, 1.6), rng.uniform(2.2, 3)
    top = trunk / 2 + radius
    centre = np.array([0, 0, top - radius])
    corners = [np.array(signs) / 3**0.5 for signs in product((-1, 1), repeat=3)]
    crown = box(centre - radius, centre + radius) + [(n, centre + radius * n) for n in corners]
    leaves = plain(rgb(rng.uniform(0.15, 0.4), rng.uniform(0.4, 0.55), 0.18))
    stem = solid(box((-0.13, -0.13, -top), (0.13, 0.13, top - radius)), plain(rgb(0.35, 0.25, 0.17)))
    return Body((2 * radius, 2 * radius, 2 * top), [solid(crown, leaves), stem])
