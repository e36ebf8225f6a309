"""Readers. Each turns a driving log into a Scene."""

from reindrive.logs.sources import expand_sources, open_scene

__all__ = ["expand_sources", "open_scene"]
