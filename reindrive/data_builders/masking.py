"""Blacken parts of a recorded clip's pseudo-images, to imitate the unobserved surfaces that edits expose."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

from reindrive.render import Rendering
from reindrive.render.points import NOBODY

DEPTH_JUMP = 0.1
MAX_EROSION_PX_AT_480_ROWS = 8
MAX_RECTANGLES = 4
RECTANGLE_SIDE = (0.1, 0.4)
"""As shares of the image's sides."""
SIDE_KEPT = (-0.2, 0.7)
"""The share of a hidden vehicle's extent that keeps its colour; below zero, none does."""


def depth_edges(depth_m: Tensor) -> Tensor:
    """bool [T, H, W]: the far side of each jump in depth between neighbouring valid pixels."""
    nearest = -max_pool2d(-depth_m, 3, stride=1, padding=1)
    return depth_m.isfinite() & (depth_m > nearest * (1 + DEPTH_JUMP))


def erosion_mask(depth_m: Tensor, generator: torch.Generator) -> Tensor:
    """Depth edges, widened by one random amount for the whole clip."""
    drawn = int(torch.randint(1, MAX_EROSION_PX_AT_480_ROWS + 1, (), generator=generator))
    reach = round(drawn * depth_m.shape[1] / 480)
    return max_pool2d(depth_edges(depth_m).float(), 2 * reach + 1, stride=1, padding=reach).bool()


def rectangle_mask(actor: Tensor, generator: torch.Generator) -> Tensor:
    """bool [H, W], held for the whole clip. Half of the rectangles sit on an actor, since edits expose those most."""
    size = torch.tensor(actor.shape[1:])
    on_actors = (actor != NOBODY).nonzero()[:, 1:]
    mask = torch.zeros(actor.shape[1:], dtype=torch.bool)
    for _ in range(int(torch.randint(MAX_RECTANGLES + 1, (), generator=generator))):
        centre = torch.rand(2, generator=generator) * size
        if len(on_actors) and torch.rand((), generator=generator) < 0.5:
            centre = on_actors[torch.randint(len(on_actors), (), generator=generator)]
        half = torch.empty(2).uniform_(*RECTANGLE_SIDE, generator=generator) * size / 2
        (top, left), (bottom, right) = (centre - half).clamp(min=0).int().tolist(), (centre + half).int().tolist()
        mask[top:bottom, left:right] = True
    return mask


def side_mask(actor: Tensor, hidden: Tensor, generator: torch.Generator) -> Tensor:
    """bool [T, H, W]: each of the `hidden` actors, whole or beyond a line that moves with it.

    An edit that turns a vehicle shows a side that no camera saw, which is black up to the vehicle's outline.
    """
    mask = torch.zeros_like(actor, dtype=torch.bool)
    for index in hidden.tolist():
        frame, row, column = (actor == index).nonzero().unbind(1)
        direction = torch.randn(2, generator=generator)
        along = row * direction[0] + column * direction[1]
        low, high = (
            along.new_zeros(len(actor)).scatter_reduce(0, frame, along, end, include_self=False)[frame]
            for end in ("amin", "amax")
        )
        mask[frame, row, column] = along >= low.lerp(high, torch.empty(()).uniform_(*SIDE_KEPT, generator=generator))
    return mask


def masked(rendering: Rendering, generator: torch.Generator, hidden: Tensor) -> Rendering:
    """Rectangles on every clip and erosion on half, so that whole pseudo-images stay in distribution."""
    mask = rectangle_mask(rendering.actor, generator) | side_mask(rendering.actor, hidden, generator)
    if torch.rand((), generator=generator) < 0.5:
        mask = mask | erosion_mask(rendering.depth_m, generator)
    return replace(rendering, rgb=rendering.rgb.masked_fill(mask[..., None], 0))
