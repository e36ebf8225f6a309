"""From a scene to the condition that the generator reads."""

from reindrive.render.condition import Condition
from reindrive.render.points import Rendering, render_points

__all__ = ["Condition", "Rendering", "render_points"]
