"""Vehicle completion without weights: fill the unseen sides with the mirror image of the seen ones."""

from dataclasses import replace

import torch
from torch import Tensor

from reindrive.scene import Actor, Points

CELLS = 12
"""Per edge of each face of the box."""


def mirror_completion(actor: Actor) -> Actor:
    """Mirror left to right, then front to back. The new points are black, and the generator paints them."""
    points = actor.points
    for flip in ((1.0, -1.0, 1.0), (-1.0, 1.0, 1.0)):
        mirrored = points.xyz * torch.tensor(flip)
        # No vehicle is quite symmetric: where a side was seen, its mirror image would only cover it in black.
        missing = ~torch.isin(_direction_cell(mirrored, actor.size_m), _direction_cell(points.xyz, actor.size_m))
        points = Points.join([points, Points.black(mirrored[missing], completed=True)])
    return replace(actor, points=points)


def _direction_cell(xyz: Tensor, size_m: Tensor) -> Tensor:
    """Which patch of the box's surface lies straight out from the centre through each point."""
    scaled = xyz / size_m
    on_box = scaled / scaled.abs().amax(1, keepdim=True).clamp(min=1e-6)
    x, y, z = ((on_box + 1) / 2 * CELLS).round().long().unbind(1)
    return (x * (CELLS + 1) + y) * (CELLS + 1) + z
