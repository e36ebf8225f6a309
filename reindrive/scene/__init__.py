"""The scene that every reader returns, its edits, and scenario files."""

from reindrive.scene.clip import Clip, Shot
from reindrive.scene.scene import Actor, FileImages, Points, Scene

__all__ = ["Actor", "Clip", "FileImages", "Points", "Scene", "Shot"]
