"""A procedural driving world. It gives logs, and the true image of any edit, which no real log can.

It shares no rendering code with `reindrive.render`, so each checks the other.
"""

from reindrive.logs.synthetic.sensors import read_synthetic, read_unswept, true_surfaces, true_video
from reindrive.logs.synthetic.street import FRAMES

__all__ = ["FRAMES", "read_synthetic", "read_unswept", "true_surfaces", "true_video"]
