"""A seeded street along x, with ordinary traffic: every vehicle is upright and follows its lane."""

import numpy as np
import torch

from reindrive.geometry import pose, rotation_about
from reindrive.logs.synthetic import shapes
from reindrive.logs.synthetic.raycast import Array, Body, Placed
from reindrive.logs.synthetic.shapes import rgb
from reindrive.logs.synthetic.variants import PLAIN, Variant
from reindrive.scene import Actor
from reindrive.scene.newcomers import AddedActor

FRAMES, FPS = 49, 10
TIMES_S = np.arange(FRAMES) / FPS
CROSSING_M = 4.0
BUS_SHARE, CYCLIST_SHARE = 0.3, 0.4
"""Of streets with a ring of cameras, those that have one. Each is then between 1% and 2% of all actors."""


class Street:
    """Two lanes each way, between parking strips, pavements and buildings. The ego starts at the origin."""

    def __init__(self, seed: int, variant: Variant = PLAIN) -> None:
        self.variant = variant
        self.rng = rng = np.random.default_rng(seed)
        self.lane_m = rng.uniform(3.0, 3.4)
        self.ego_lane = int(rng.integers(2))
        self.centre_y = (self.ego_lane + 0.5) * self.lane_m
        self.kerb_m = 2 * self.lane_m + 2.2
        self.asphalt = rgb(1, 1, rng.uniform(1, 1.1)) * rng.uniform(0.3, 0.48)
        self.paving = shapes.random_colour(rng, (0.02, 0.15), (0.55, 0.72))
        self.horizon = rgb(0.8, 0.85, 0.9) * rng.uniform(0.9, 1.08)
        self.zenith = self.horizon + (rgb(0.3, 0.52, 0.9) - self.horizon) * rng.uniform(0.3, 1)
        azimuth, elevation = rng.uniform(0, 2 * np.pi), rng.uniform(0.85, 1.35)
        self.sun = rgb(np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation))
        self.buildings: list[Placed] = []
        self.trees: list[Placed] = []
        self.bodies: dict[str, Body] = {}
        self.actors: list[Actor] = []
        speed = rng.uniform(2, 7)
        self.world_from_ego = _path(0, 0, 0, speed, sway_m=rng.uniform(-0.3, 0.3))
        self._add_traffic(speed)
        for side in (-1, 1):
            self._add_roadside(side)
        self.begins_x, self.crossings_x = -20, []
        if variant.ring:  # last, so that the street ahead is drawn as it is without
            self._add_behind(speed)
            self._add_rare()
            self.begins_x, self.crossings_x = -90, [rng.uniform(-15, 45)]

    def body_of(self, actor: Actor) -> Body:
        if not isinstance(actor, AddedActor):
            return self.bodies[actor.id]
        return shapes.bundled(actor.category) if actor.original is None else self.bodies[actor.original]

    def lane_lines(self) -> tuple[torch.Tensor, ...]:
        offsets = self.centre_y + np.arange(-2, 3) * self.lane_m
        return tuple(torch.tensor([[self.begins_x, y, 0], [130, y, 0]], dtype=torch.float32) for y in offsets)

    def areas(self) -> dict[str, tuple[torch.Tensor, ...]]:
        def strip(first_x: float, last_x: float, half_m: float) -> torch.Tensor:
            corners = [(first_x, -half_m), (last_x, -half_m), (last_x, half_m), (first_x, half_m)]
            return torch.tensor([(x, self.centre_y + y, 0) for x, y in corners], dtype=torch.float32)

        crossings = tuple(strip(x, x + CROSSING_M, 2 * self.lane_m) for x in self.crossings_x)
        return {"road": (strip(self.begins_x, 130, self.kerb_m),), "crossing": crossings}

    def ground(self, points: Array) -> Array:
        along, out = points[0], np.abs(points[1] - self.centre_y)
        dashes = (np.abs(out - self.lane_m) < 0.08) & (along % 6 < 3)
        colour = np.where(out < self.kerb_m, self.asphalt, self.paving)
        colour = np.where(out > self.kerb_m + 3, rgb(0.32, 0.45, 0.25), colour)
        colour = np.where(dashes | (np.abs(out - 2 * self.lane_m) < 0.07), rgb(0.9, 0.9, 0.88), colour)
        for x in self.crossings_x:
            stripes = (along > x) & (along < x + CROSSING_M) & (out < 2 * self.lane_m) & (out % 1.2 > 0.6)
            colour = np.where(stripes, rgb(0.9, 0.9, 0.88), colour)
        return np.where(out < 0.1, rgb(0.9, 0.76, 0.25), colour)

    def sky(self, directions: Array) -> Array:
        return self.horizon + (self.zenith - self.horizon) * np.clip(directions[2] * 2.5, 0, 1)

    def _add_traffic(self, speed: float) -> None:
        rng = self.rng
        # The car in the next lane drifts past, so the sensors see its side and the camera sees it large.
        gaps = rng.permutation([rng.uniform(4.5, 8), rng.uniform(9, 13)])
        beside_y = self.lane_m * (1 if self.ego_lane else -1)
        beside_speed = speed + (gaps[1] - gaps[0]) / TIMES_S[-1]
        self._add(*shapes.vehicle(rng), gaps[0], beside_y, beside_speed)
        self._add(*shapes.vehicle(rng), gaps[0] + rng.uniform(10, 25), beside_y, beside_speed)
        if rng.uniform() < 0.8:
            self._add(*shapes.vehicle(rng), rng.uniform(10, 20), 0, speed + rng.uniform(-0.4, 0.8))
        for lane in (0.5, 1.5):
            oncoming = -rng.uniform(3, 8)
            for x in np.cumsum(rng.uniform(10, 40, 2)):
                self._add(*shapes.vehicle(rng), x, self.centre_y + lane * self.lane_m, oncoming, np.pi)

    def _add_behind(self, speed: float) -> None:
        rng = self.rng
        for y in (0, self.lane_m * (1 if self.ego_lane else -1)):
            self._add(*shapes.vehicle(rng), -rng.uniform(8, 20), y, speed + rng.uniform(-1, 0.3))
        for side in (-1, 1):
            self._add_roadside(side, towards=-1, parked=2, until_m=70)

    def _add_rare(self) -> None:
        rng = self.rng
        if rng.uniform() < BUS_SHARE:  # ahead of the first car of the inner oncoming lane, and as fast
            first = next(actor for actor in self.actors if actor.course_rad[0]).world_from_box[:, 0, 3].numpy()
            speed = (first[-1] - first[0]) / TIMES_S[-1]
            self._add("bus", shapes.bundled("bus"), first[0] - 11, self.centre_y + self.lane_m / 2, speed, np.pi)
        if rng.uniform() < CYCLIST_SHARE:
            y = self.centre_y - 2 * self.lane_m + 0.2
            self._add("cyclist", shapes.bundled("cyclist"), rng.uniform(-4, 10), y, rng.uniform(3, 5))

    def _add_roadside(self, side: int, towards: int = 1, parked: int = 3, until_m: float = 120) -> None:
        """`towards` is 1 for the street ahead of the origin, and -1 for that behind."""
        rng = self.rng

        def across(beyond_kerb_m: float) -> float:
            return self.centre_y + side * (self.kerb_m + beyond_kerb_m)

        for x in towards * np.cumsum(rng.uniform(6.5, 22, parked)):
            self._add(*shapes.vehicle(rng), x, across(-1.1), 0, np.pi * (side > 0) + rng.normal(0, 0.03))
        for x in towards * rng.uniform(5, 50, parked - 1):
            pace = rng.choice([-1, 1]) * rng.uniform(0.8, 1.6)
            self._add("pedestrian", shapes.pedestrian(rng), x, across(rng.uniform(1.3, 2.6)), pace, np.pi * (pace < 0))
        trees_x = towards * np.cumsum(rng.uniform(8, 28, parked))
        self.trees += [_standing(shapes.tree(rng), x, across(0.6)) for x in trees_x]
        x = -10.0 * towards
        while x < until_m:
            house = shapes.building(rng)
            length, depth, _ = house.size_m.tolist()
            self.buildings.append(
                _standing(house, towards * (x + length / 2), across(3 + depth / 2 + rng.uniform(0, 2)))
            )
            x += length + rng.choice([0, rng.uniform(2, 9)])

    def _add(self, category: str, body: Body, x: float, y: float, speed: float, yaw: float = 0) -> None:
        poses = _path(x, y, body.size_m[2] / 2, speed, yaw, sway_m=self.rng.uniform(-0.2, 0.2) * (abs(speed) > 2))
        name = str(len(self.actors))
        self.bodies[name] = body
        course, present = torch.full((FRAMES,), float(yaw)), torch.ones(FRAMES, dtype=torch.bool)
        self.actors.append(Actor(name, category, torch.from_numpy(body.size_m), poses, course, present))


def _path(x: float, y: float, z: float, speed: float, yaw: float = 0, sway_m: float = 0) -> torch.Tensor:
    position = np.stack([x + speed * TIMES_S, y + sway_m * np.sin(TIMES_S), np.full(FRAMES, z)], axis=1)
    heading = yaw + np.arctan(sway_m * np.cos(TIMES_S) / (speed or 1))
    return pose(rotation_about("z", torch.from_numpy(heading)), torch.from_numpy(position)).float()


def _standing(body: Body, x: float, y: float) -> Placed:
    return body, _path(x, y, body.size_m[2] / 2, speed=0)[0].numpy()
