"""`reindrive inspect`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from rich.console import Console
from rich.table import Table

from reindrive.config.command import positional
from reindrive.config.files import staged
from reindrive.generate.overview import from_above, through_camera
from reindrive.logs import open_scene
from reindrive.media import to_pil
from reindrive.scene import Actor, Scene
from reindrive.scene.clip import camera_named
from reindrive.scene.scenarios import ALL


@dataclass(frozen=True, kw_only=True)
class InspectConfig:
    """List a scene's frames, cameras and actors, say what its log lacks, and draw the actors' ids on four frames."""

    scene: str = positional("A stored scene, a raw log or synthetic:SEED.")
    camera: str | None = None
    """The camera to draw on; by default the first. `all` draws the middle frame of each."""
    output: str | None = None
    """Where to write the PNG picture; by default inspect-NAME.png, in the current folder."""


def inspect_scene(config: InspectConfig) -> dict[str, Any]:
    """Return `frames`, `fps`, `cameras`, `actors`, `points`, `map_lines`, what is `missing`, and the `picture`."""
    scene = open_scene(config.scene, partial=True)
    path = Path(config.output or f"inspect-{re.sub(r'[/:]', '-', scene.source)}.png").expanduser()
    panels = [through_camera(scene, camera, frame) for camera, frame in _views(scene, config.camera)]
    with staged(path) as new:
        to_pil(torch.cat(panels or [from_above(scene)])).save(new, "PNG")
    return {
        "frames": scene.frames,
        "fps": round(scene.fps, 2),
        "cameras": list(scene.cameras),
        "actors": [_describe(actor) for actor in scene.actors],
        "points": scene.point_count,
        "map_lines": len(scene.map_lines),
        "missing": scene.missing,
        "picture": str(path),
    }


def show(result: dict[str, Any]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    counts = f"{result['points']:,} points, {result['map_lines']} map lines"
    console.print(f"{result['frames']} frame{'s' * (result['frames'] > 1)} at {result['fps']} fps, {counts}")
    console.print(f"Cameras: {', '.join(result['cameras']) or 'none'}")
    table = Table("id", "category", "frames", "size (m)", "travels (m)", "points", box=None)
    for actor in result["actors"]:
        frames, size = f"{actor['first_frame']}-{actor['last_frame']}", " x ".join(map(str, actor["size_m"]))
        table.add_row(actor["id"], actor["category"], frames, size, str(actor["travel_m"]), str(actor["points"]))
    console.print(table if result["actors"] else "No actors")
    for sentence in result["missing"].values():
        console.print(f"Missing: {sentence}", soft_wrap=True)
    console.print(f"Picture: {result['picture']}", soft_wrap=True)


def _views(scene: Scene, camera: str | None) -> list[tuple[str, int]]:
    if not scene.cameras or (camera or "").lower() == ALL:
        return [(name, scene.frames // 2) for name in scene.cameras]
    frames = torch.linspace(0, scene.frames - 1, 4).round().long().unique().tolist()
    return [(camera_named(scene, camera), frame) for frame in frames]


def _describe(actor: Actor) -> dict[str, Any]:
    first, last = actor.present.nonzero()[[0, -1], 0].tolist()
    return {
        "id": actor.id,
        "log_id": actor.log_id or actor.id,
        "category": actor.category,
        "first_frame": first,
        "last_frame": last,
        "size_m": [round(side, 1) for side in actor.size_m.tolist()],
        "travel_m": round(float(actor.world_from_box[last, :3, 3].dist(actor.world_from_box[first, :3, 3])), 1),
        "points": int((~actor.points.completed).sum()),
    }
