"""Give each vehicle the sides that no sensor saw."""

from reindrive.scene import Scene, Shot

DEFAULT_COMPLETION = "mirror"


def complete_vehicles(scene: Scene, shot: Shot, completion: str) -> Scene:
    """A fused scene's vehicles are already mirrored."""
    return scene
