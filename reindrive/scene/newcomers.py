"""Actors that a scene did not have: where they come from, and where they are put."""

import math
from dataclasses import dataclass, fields, replace
from typing import Literal

import torch
from torch import Tensor

from reindrive.config.errors import UserError, unknown
from reindrive.geometry import pose, rotation_about
from reindrive.scene.clip import Shot
from reindrive.scene.props import CATEGORIES, prop
from reindrive.scene.road import Route, clash, ground_of
from reindrive.scene.scene import ALWAYS, Actor, Points, Scene

BUNDLED = "bundled"
LIT, MIN_LIT_POINTS = 64, 500
"""A point is lit from this value of its brightest channel. A vehicle needs so many to be put near the camera."""
LANE_M = 3.3
USUAL_MPS = {"pedestrian": 1.5, "cyclist": 4.0}


@dataclass(frozen=True, eq=False, kw_only=True)
class AddedActor(Actor):
    original: str | None
    """The id of the recorded actor whose shape it has; None for the bundled shape of its category."""


@dataclass(frozen=True, kw_only=True)
class Placement:
    """Measured along and across the ego's route, so an actor that is put in a lane follows its bends."""

    category: str = "car"
    forward_m: float = 12.0
    """From the ego to the actor's centre."""
    left_m: float = 0.0
    heading_deg: float = 0.0
    """To the left of the route's direction; 180 is oncoming."""
    speed_mps: float | Literal["ego"] | None = None
    """By default people go at their usual pace, and vehicles at the ego's."""


def copy_of(actor: Actor, name: str) -> AddedActor:
    shared = {column.name: getattr(actor, column.name) for column in fields(Actor) if column.name != "id"}
    return AddedActor(name, **shared, original=actor.original if isinstance(actor, AddedActor) else actor.id)


def newcomer(scene: Scene, frame: int, name: str, placement: Placement, like: Actor | str | None = None) -> AddedActor:
    """An actor that is at its placement at `frame`. It has the shape of `like`, or by default that of the best seen
    vehicle of its category, or else the bundled one."""
    if like is None:
        like = _donor(scene, placement)
    if isinstance(like, Actor):
        actor = replace(copy_of(like, name), points=frozen(like.points))
    elif placement.category in CATEGORIES:
        shape, nowhere = prop(placement.category), torch.empty(0)
        size_m = torch.from_numpy(shape.size_m)
        actor = AddedActor(name, placement.category, size_m, nowhere, nowhere, nowhere, shape.points, original=None)
    else:
        raise UserError(unknown("category", placement.category, CATEGORIES) + " Or name an actor with `like`.")
    xy, course = _track(scene, frame, replace(placement, category=actor.category))
    centres = torch.cat([xy, (ground_of(scene).height(xy) + actor.size_m[2] / 2)[:, None]], dim=1)
    poses, present = pose(rotation_about("z", course), centres), torch.ones(scene.frames, dtype=torch.bool)
    return replace(actor, world_from_box=poses, course_rad=course, present=present)


def stand_in(scene: Scene, shot: Shot, name: str, role: str) -> AddedActor:
    """A new actor that plays a role, in the first of the role's places that is free."""
    seconds = float(scene.times_s[shot.frames[-1]] - scene.times_s[shot.frames[0]])
    ego_m = float(Route.of(scene).progress_m[shot.window][[0, -1]].diff())
    pace = None if ego_m > 2 * seconds else 3.0  # beside an ego that stands, there would be nothing to edit
    in_view_m = float(shot.camera.ego_from_camera[0, 3]) + 2.5 + (LANE_M + 1) * 2 * shot.camera.fx / shot.camera.width
    usual, ahead_m, lanes = {
        "lead": (Placement(speed_mps=pace), 11, (0,)),
        "oncoming": (Placement(heading_deg=180, speed_mps=8), 5 + 0.75 * (ego_m + 8 * seconds), (1, -1)),
        "parked": (Placement(speed_mps=0), 9 + ego_m, (-1, 1)),
        "pedestrian": (Placement(category="pedestrian"), 9 + max(ego_m - 1.5 * seconds, 0), (-1, 1)),
        "cyclist": (Placement(category="cyclist"), 8 + max(ego_m - 4 * seconds, 0), (-0.7, 0.7)),
    }.get(role, (Placement(speed_mps=pace), max(10, in_view_m), (1, -1)))
    places = [replace(usual, forward_m=ahead_m + more, left_m=lane * LANE_M) for more in (0, 4, 8) for lane in lanes]
    like = _donor(scene, usual)
    actors = [newcomer(scene, shot.frames[0], name, place, like) for place in places]
    return min(actors, key=lambda actor: clash(scene, shot, actor))


def frozen(points: Points) -> Points:
    """A person's points belong to the frames near their sweep. These are the densest of them, for every frame."""
    frames = points.frame.unique().tolist()
    if frames in ([], [ALWAYS]):
        return points
    densest = points[max((points.exists_at(frame) for frame in frames), key=lambda which: int(which.sum()))]
    return replace(densest, frame=torch.full_like(densest.frame, ALWAYS))


def _donor(scene: Scene, placement: Placement) -> Actor | str:
    """The vehicle that is best lit at the end that will face the camera. A dark or unseen end is as black as unobserved
    space, and the generator may paint road there. LiDAR leaves people too sparse to be brought near."""
    end, lit_points = (1 if math.cos(math.radians(placement.heading_deg)) < 0 else -1), {}
    for actor in scene.actors:
        if actor.category == placement.category and actor.is_vehicle and not isinstance(actor, AddedActor):
            facing = ~actor.points.completed & (end * actor.points.xyz[:, 0] > 0.35 * actor.size_m[0])
            lit = actor.points.rgb[facing].amax(1) >= LIT
            if lit.sum() >= max(MIN_LIT_POINTS, len(lit) / 2):
                lit_points[actor] = int(lit.sum())
    return max(lit_points, key=lit_points.__getitem__) if lit_points else BUNDLED


def _track(scene: Scene, frame: int, placement: Placement) -> tuple[Tensor, Tensor]:
    route, heading = Route.of(scene), math.radians(placement.heading_deg)
    speed = USUAL_MPS.get(placement.category) if placement.speed_mps is None else placement.speed_mps
    travelled = route.progress_m - route.progress_m[frame]
    if isinstance(speed, int | float):
        travelled = speed * (scene.times_s - scene.times_s[frame])
    along = route.progress_m[frame] + placement.forward_m + travelled * math.cos(heading)
    return route.position(along, placement.left_m + travelled * math.sin(heading)), route.heading(along) + heading
