"""`reindrive import`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reindrive.config.command import positional
from reindrive.config.console import say
from reindrive.config.files import require_empty
from reindrive.logs.sources import open_scene
from reindrive.scene.storage import save_scene


@dataclass(frozen=True, kw_only=True)
class ImportConfig:
    """Fuse a log's sweeps and images once, and store the scene."""

    log: str = positional("A KITTI raw drive or synthetic:SEED.")
    output: str
    """A new or empty folder for the scene."""


def import_log(config: ImportConfig) -> dict[str, Any]:
    """Return `scene`, the folder written, with its counts of `frames`, `actors` and `points`."""
    folder = Path(config.output).expanduser()
    require_empty(folder)
    scene = open_scene(config.log)
    save_scene(scene, folder)
    say(f"Wrote {folder}: {scene.frames} frames, {len(scene.actors)} actors, {scene.point_count:,} points")
    return {"scene": str(folder), "frames": scene.frames, "actors": len(scene.actors), "points": scene.point_count}
