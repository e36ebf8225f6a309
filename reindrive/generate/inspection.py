"""`reindrive inspect`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from PIL import ImageDraw, ImageFont
from rich.console import Console
from rich.table import Table
from torch import Tensor

from reindrive.config.command import positional
from reindrive.config.files import staged
from reindrive.logs import open_scene
from reindrive.media import from_pil, to_pil
from reindrive.render import render_points
from reindrive.scene import Actor, Clip, Scene, Shot

PICTURE_WIDTH = 896


@dataclass(frozen=True, kw_only=True)
class InspectConfig:
    """List a scene's frames, cameras and actors, and draw the actors' ids on four of its frames."""

    scene: str = positional("A stored scene, a raw log or synthetic:SEED.")
    camera: str | None = None
    """The camera to draw on; by default the first."""
    output: str | None = None
    """Where to write the PNG picture; by default inspect-NAME.png, in the current folder."""


def inspect_scene(config: InspectConfig) -> dict[str, Any]:
    """Return `frames`, `fps`, `cameras`, `actors`, `points` and the path of the `picture`."""
    scene = open_scene(config.scene)
    path = Path(config.output or f"inspect-{scene.source.replace(':', '-')}.png").expanduser()
    frames = torch.linspace(0, scene.frames - 1, 4).round().long().unique().tolist()
    picture = torch.cat([_labelled(scene, Shot.of(scene, Clip(frames=1), frame, config.camera)) for frame in frames])
    with staged(path) as new:
        to_pil(picture).save(new, "PNG")
    return {
        "frames": scene.frames,
        "fps": round(scene.fps, 2),
        "cameras": list(scene.cameras),
        "actors": [_describe(actor) for actor in scene.actors],
        "points": scene.point_count,
        "picture": str(path),
    }


def show(result: dict[str, Any]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(f"{result['frames']} frames at {result['fps']} fps, {result['points']:,} points")
    console.print(f"Cameras: {', '.join(result['cameras'])}")
    table = Table("id", "category", "frames", "size (m)", "travels (m)", "points", box=None)
    for actor in result["actors"]:
        frames, size = f"{actor['first_frame']}-{actor['last_frame']}", " x ".join(map(str, actor["size_m"]))
        table.add_row(actor["id"], actor["category"], frames, size, str(actor["travel_m"]), str(actor["points"]))
    console.print(table if result["actors"] else "No actors")
    console.print(f"Picture: {result['picture']}", soft_wrap=True)


def _describe(actor: Actor) -> dict[str, Any]:
    first, last = actor.present.nonzero()[[0, -1], 0].tolist()
    return {
        "id": actor.id,
        "category": actor.category,
        "first_frame": first,
        "last_frame": last,
        "size_m": [round(side, 1) for side in actor.size_m.tolist()],
        "travel_m": round(float(actor.world_from_box[last, :3, 3].dist(actor.world_from_box[first, :3, 3])), 1),
        "points": int((~actor.points.completed).sum()),
    }


def _labelled(scene: Scene, shot: Shot) -> Tensor:
    """The whole recorded frame, where a clip would crop it, with each visible actor's box and id."""
    camera = scene.cameras[shot.camera_name]
    large = Shot(
        shot.camera_name, camera.fitted(camera.height * PICTURE_WIDTH // camera.width, PICTURE_WIDTH), shot.frames
    )
    # Drawn small, even a sparse cloud is solid enough to hide what is behind it.
    small = Shot(shot.camera_name, large.camera.fitted(large.camera.height // 4, PICTURE_WIDTH // 4), shot.frames)
    boxes = 4 * render_points(scene, small).visible_boxes(len(scene.actors))[0]
    image = to_pil(large.recorded_image(scene, shot.frames[0]))
    pen = ImageDraw.Draw(image)
    style: dict[str, Any] = {"font": ImageFont.load_default(16), "stroke_width": 2, "stroke_fill": "black"}
    for actor, box in zip(scene.actors, boxes.tolist(), strict=True):
        if any(box):
            pen.rectangle(box, outline="yellow")
            pen.text((box[0], box[1]), actor.id, "yellow", anchor="lb", **style)
    pen.text((6, 4), f"frame {shot.frames[0]}", "white", **style)
    return from_pil(image)
