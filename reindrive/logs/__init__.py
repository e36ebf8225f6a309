"""Readers. Each turns a driving log into a Scene."""

from reindrive.logs.sources import (
    SCENES_HELP,
    count_frames,
    expand_sources,
    open_outline,
    open_scene,
    open_shapes,
    scene_digest,
)

__all__ = ["SCENES_HELP", "count_frames", "expand_sources", "open_outline", "open_scene", "open_shapes", "scene_digest"]
