"""The panels of `inspect`'s picture."""

from dataclasses import replace
from typing import Any

import torch
from PIL import ImageDraw, ImageFont
from torch import Tensor

from reindrive.geometry import Camera, box_corners, invert, transform
from reindrive.geometry.camera import NEAR_M
from reindrive.media import from_pil, to_pil
from reindrive.render import render_points
from reindrive.scene import Scene, Shot

WIDTH = 896
REACH_M = 60
EDGES = [(corner, corner | bit) for corner in range(8) for bit in (1, 2, 4) if not corner & bit]
"""Between the corners of `box_corners`."""


def through_camera(scene: Scene, name: str, frame: int) -> Tensor:
    """The whole recorded frame, where a clip would crop it, with the box and id of each actor in view."""
    whole = scene.cameras[name]
    shot = Shot(name, whole.fitted(whole.height * WIDTH // whole.width, WIDTH), range(frame, frame + 1))
    image = to_pil(shot.recorded_image(scene, frame))
    pen = ImageDraw.Draw(image)
    camera_from_world = scene.camera_from_world(name, frame)
    for line in scene.map_lines:
        points = transform(camera_from_world, line)
        _draw_segments(pen, shot.camera, torch.stack([points[:-1], points[1:]], dim=1), "cyan")
    corners_of_ids = {}
    for actor, visible in zip(scene.actors, _visible(scene, shot), strict=True):
        corners = transform(camera_from_world @ actor.world_from_box[frame], box_corners(actor.size_m))
        if visible and actor.present[frame] and len(seen := shot.camera.locate(corners)[0]):
            _draw_segments(pen, shot.camera, corners[torch.tensor(EDGES)], "yellow")
            corners_of_ids[actor.id] = shot.camera.project(corners[seen]).amin(0).tolist()
    for text, (left, top) in corners_of_ids.items():  # last, so that no box crosses an id
        _write(pen, left, max(top, 18), text, "yellow")
    _write(pen, 6, 22, f"{name}, frame {frame}", "white")
    return from_pil(image)


def from_above(scene: Scene) -> Tensor:
    """For a log with no images: the middle frame around the ego, which faces up the picture."""
    frame = scene.frames // 2
    ego_from_world = invert(scene.world_from_ego[frame])

    def pixels(points_world: Tensor) -> Tensor:
        return (1 - transform(ego_from_world, points_world)[:, [1, 0]] / REACH_M) * WIDTH / 2

    canvas = torch.zeros(WIDTH, WIDTH, 3, dtype=torch.uint8)
    present = [actor for actor in scene.actors if actor.present[frame]]
    owned = torch.cat([torch.empty(0, 3), *(transform(a.world_from_box[frame], a.points.xyz) for a in present)])
    for points, grey in ((scene.static.xyz, 110), (owned, 255)):
        found = pixels(points).floor().long()
        column, row = found[((found >= 0) & (found < WIDTH)).all(1)].T
        canvas[row, column] = grey
    image = to_pil(canvas)
    pen = ImageDraw.Draw(image)
    for line, colour in (*((line, "cyan") for line in scene.map_lines), (scene.world_from_ego[:, :3, 3], "red")):
        pen.line(pixels(line).flatten().tolist(), colour)
    pen.regular_polygon((WIDTH / 2, WIDTH / 2, 7), 3, fill="red")
    for actor in present:
        floor = pixels(transform(actor.world_from_box[frame], box_corners(actor.size_m)[[0, 2, 6, 4]]))
        pen.polygon(floor.flatten().tolist(), outline="yellow")
        _write(pen, float(floor[:, 0].max()), float(floor[:, 1].min()), actor.id, "yellow")
    _write(pen, 6, 22, f"from above, frame {frame}, {2 * REACH_M} m across", "white")
    return from_pil(image)


def _visible(scene: Scene, shot: Shot) -> list[bool]:
    """An actor without points is not known to be hidden."""
    # Drawn small, even a sparse cloud is solid enough to hide what is behind it.
    small = replace(shot, camera=shot.camera.fitted(shot.camera.height // 4, WIDTH // 4))
    boxes = render_points(scene, small).visible_boxes(len(scene.actors))[0] if scene.point_count else None
    return [boxes is None or not len(actor.points) or bool(boxes[i].any()) for i, actor in enumerate(scene.actors)]


def _draw_segments(pen: ImageDraw.ImageDraw, camera: Camera, ends: Tensor, colour: str) -> None:
    """`ends` is [N, 2, 3] in the camera's frame. A segment that passes behind the camera is cut there."""
    ends = ends[(ends[..., 2] > NEAR_M).any(1)]
    towards = ends.flip(1) - ends
    behind = ends[..., 2:] < NEAR_M
    ends = torch.where(behind, ends + towards * (NEAR_M - ends[..., 2:]) / towards[..., 2:], ends)
    for segment in camera.project(ends).flatten(1).tolist():
        pen.line(segment, colour)


def _write(pen: ImageDraw.ImageDraw, left: float, bottom: float, text: str, colour: str) -> None:
    style: dict[str, Any] = {"font": ImageFont.load_default(16), "stroke_width": 2, "stroke_fill": "black"}
    pen.text((left, bottom), " ".join(text.split()), colour, anchor="lb", **style)
