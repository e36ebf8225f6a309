"""Give each point the colour of the nearest view that really sees it."""

import math
from dataclasses import replace
from itertools import product

import torch
from PIL import ImageFilter
from torch import Tensor

from reindrive.geometry import Camera, box_corners, invert, transform
from reindrive.geometry.camera import NEAR_M
from reindrive.geometry.zbuffer import Canvas, Cloud
from reindrive.media import from_pil, to_pil
from reindrive.scene import Scene
from reindrive.scene.scene import POINT_RADIUS

BOX_MARGIN_M = 0.25
"""Labelled boxes are tight and jitter, so an actor is taken to reach this far beyond its box."""
MAX_VIEWS_PER_CAMERA = 50
# How far behind the nearest surface a point may lie and still count as on it. The road, seen at a grazing angle,
# spans much depth within one disc, so the static world gets the wider share.
DEPTH_SLACK_M, STATIC_DEPTH_SLACK, ACTOR_DEPTH_SLACK = 0.2, 0.1, 0.02


def colour_points(scene: Scene, frames: list[int]) -> Scene:
    """Colour from the images at `frames`. Unseen static points are dropped; unseen actor points stay black."""
    clouds = [scene.static, *(actor.points for actor in scene.actors)]
    sizes = [len(cloud) for cloud in clouds]
    starts = torch.tensor(sizes).cumsum(0)
    rgb = torch.zeros(sum(sizes), 3, dtype=torch.uint8)
    best_footprint = torch.full((sum(sizes),), torch.inf)
    static, views = Cloud(scene.static.xyz), frames[:: math.ceil(len(frames) / MAX_VIEWS_PER_CAMERA)]
    for name, frame in product(scene.cameras, views):
        camera, placed = scene.cameras[name], scene.actor_points_at(name, frame)
        radius_px = POINT_RADIUS * min(camera.height, camera.width)
        canvas = Canvas(camera, max(radius_px, 1))
        ids = torch.cat([torch.empty(0).long(), *(starts[actor] + which for actor, which, _ in placed)])
        moving = Cloud(torch.cat([torch.empty(0, 3), *(xyz for *_, xyz in placed)]))
        of_world = list(static.placed(canvas, scene.camera_from_world(name, frame)))
        of_actors = [(ids[run], pixel, depth) for run, pixel, depth in moving.placed(canvas, torch.eye(4))]
        surface = _nearest_depth(canvas, [*of_world, *of_actors])
        # LiDAR passes through glass and misses dark paint, so an actor's whole box hides the world behind it.
        world_limit = (surface * (1 + STATIC_DEPTH_SLACK) + DEPTH_SLACK_M).minimum(_depth_of_boxes(scene, name, frame))
        colours = canvas.framed(_mean_colour(scene.image(name, frame), int(radius_px)), 0)
        for runs, limit in ((of_world, world_limit), (of_actors, surface * (1 + ACTOR_DEPTH_SLACK) + DEPTH_SLACK_M)):
            limit = canvas.framed(limit, -torch.inf)
            for which, pixel, depth in runs:
                # A point behind the camera lies on the rim, where nothing is seen.
                seen, footprint = depth < limit.index_select(0, pixel), depth / camera.fx
                better = (seen & (footprint < best_footprint[which])).nonzero()[:, 0]
                index = better + which.start if isinstance(which, slice) else which[better]
                best_footprint.index_copy_(0, index, footprint.index_select(0, better))
                rgb.index_copy_(0, index, colours.index_select(0, pixel.index_select(0, better)))
    static_points, *actor_points = (
        replace(c, rgb=colours) for c, colours in zip(clouds, rgb.split(sizes), strict=True)
    )
    return replace(
        scene,
        static=static_points[best_footprint[: sizes[0]].isfinite()],
        actors=tuple(replace(actor, points=points) for actor, points in zip(scene.actors, actor_points, strict=True)),
    )


def _nearest_depth(canvas: Canvas, runs: list[tuple[object, Tensor, Tensor]]) -> Tensor:
    centres = torch.full((canvas.height * canvas.width,), torch.inf)
    for _, pixel, depth in runs:
        centres.scatter_reduce_(0, pixel, depth, "amin")
    return canvas.spread(centres)


def _mean_colour(image: Tensor, radius_px: int) -> Tensor:
    """A point is drawn as a disc, so it takes its neighbourhood's colour and not one pixel's noise."""
    return from_pil(to_pil(image).filter(ImageFilter.BoxBlur(radius_px)))


def _depth_of_boxes(scene: Scene, name: str, frame: int) -> Tensor:
    """[H, W]: the depth at which each pixel's ray enters an actor's box."""
    camera = scene.cameras[name]
    camera_from_world = scene.camera_from_world(name, frame)
    depth = torch.full((camera.height, camera.width), torch.inf)
    for actor in scene.actors:
        # The floor stays where it is, or the box would swallow the road around the actor.
        high = actor.size_m / 2 + BOX_MARGIN_M / 2
        low = torch.cat([-high[:2], -actor.size_m[2:] / 2])
        camera_from_box = camera_from_world @ actor.world_from_box[frame]
        window = actor.present[frame] and _window(camera, transform(camera_from_box, box_corners(2 * high)))
        if not isinstance(window, tuple):
            continue
        rows, columns = (torch.arange(span.start, span.stop) + 0.5 for span in window)
        box_from_camera = invert(camera_from_box)
        right, down, forward, origin = box_from_camera[:3, :, None, None].unbind(1)
        rays = right * (columns - camera.cx) / camera.fx + down * (rows[:, None] - camera.cy) / camera.fy + forward
        one, other = (low[:, None, None] - origin) / rays, (high[:, None, None] - origin) / rays
        enter, leave = torch.minimum(one, other).amax(0), torch.maximum(one, other).amin(0)
        depth[window] = torch.minimum(depth[window], enter.where((enter < leave) & (enter > 0), torch.inf))
    return depth


def _window(camera: Camera, corners: Tensor) -> tuple[slice, slice] | None:
    """The rows and columns that a box with these camera-frame corners can cover."""
    if corners[:, 2].max() < NEAR_M:
        return None
    pixels = camera.project(torch.cat([corners[:, :2], corners[:, 2:].clamp(min=1e-3)], dim=1))
    (left, top), (right, bottom) = pixels.amin(0).tolist(), pixels.amax(0).tolist()
    rows = slice(max(int(top), 0), min(math.ceil(bottom), camera.height))
    columns = slice(max(int(left), 0), min(math.ceil(right), camera.width))
    return (rows, columns) if rows.start < rows.stop and columns.start < columns.stop else None
