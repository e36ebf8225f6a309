"""A parked vehicle's shadow is part of the static world's colours, and would stay behind as its ghost."""

from dataclasses import replace

import torch
from torch import Tensor

from reindrive.geometry import invert, transform
from reindrive.scene.clip import Shot
from reindrive.scene.scene import Actor, Scene

LEFT_AFTER_M = 1.0
ON_THE_ROAD_M = 0.3
SHADE = 0.85
"""Road that is darker than this share of the road further out is taken for shadow."""


def without_shadows(recorded: Scene, edited: Scene, shot: Shot) -> Scene:
    """Leave to the generator the dark road around each place that a parked vehicle has left by the end of the shot."""
    now, first, last = {actor.id: actor for actor in edited.actors}, shot.frames[0], shot.frames[-1]
    static = edited.static
    for actor in recorded.actors:
        if actor.is_vehicle and actor is not now[actor.id] and actor.present[first] and actor.present[last]:
            place = actor.world_from_box[last, :2, 3]
            parked = place.dist(actor.world_from_box[first, :2, 3]) < LEFT_AFTER_M / 2
            gone = (
                not now[actor.id].present[last] or place.dist(now[actor.id].world_from_box[last, :2, 3]) > LEFT_AFTER_M
            )
            if parked and gone:
                static = static[~_in_shadow(actor, last, static.xyz, static.rgb)]
    return replace(edited, static=static)


def _in_shadow(actor: Actor, frame: int, xyz: Tensor, rgb: Tensor) -> Tensor:
    """It is looked for as far from the vehicle as that is tall, which holds it while the sun is above 45 degrees."""
    local, height_m = transform(invert(actor.world_from_box[frame]), xyz), actor.size_m[2]
    on_road = (local[:, 2] + height_m / 2).abs() < ON_THE_ROAD_M
    outside_m = (local[:, :2].abs() - actor.size_m[:2] / 2).amax(1)
    brightness = rgb.sum(1, dtype=torch.float32)
    further_out = brightness[on_road & (outside_m >= height_m) & (outside_m < 2 * height_m)]
    return on_road & (outside_m < height_m) & (brightness < SHADE * further_out.nanmedian())
