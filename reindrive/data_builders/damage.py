"""Damage for the losers of a triplet. Each takes a crop [3, h, w] in 0..1, a strength in 0..1 and a generator."""

import math

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample, interpolate

MAX_BLUR = 0.2
MAX_DISPLACEMENT = 0.06
"""Both as shares of the crop's side."""


def motion_blur(crop: Tensor, strength: float, generator: torch.Generator) -> Tensor:
    angle = math.pi * float(torch.rand((), generator=generator))
    reach = strength * MAX_BLUR * torch.tensor([math.cos(angle), math.sin(angle)])
    return _displaced(crop, torch.linspace(-0.5, 0.5, 13)[:, None, None, None] * reach).mean(0)


def elastic(crop: Tensor, strength: float, generator: torch.Generator) -> Tensor:
    field = interpolate(torch.randn(1, 2, 5, 5, generator=generator), crop.shape[1:], mode="bicubic")
    return _displaced(crop, strength * MAX_DISPLACEMENT * field.permute(0, 2, 3, 1))[0]


def damaged(crop: Tensor, strength: float, generator: torch.Generator) -> Tensor:
    """A uint8 crop [h, w, 3] with one kind of damage."""
    kinds = (motion_blur, elastic)
    damage = kinds[torch.randint(len(kinds), (), generator=generator)]
    return (damage(crop.permute(2, 0, 1) / 255, strength, generator) * 255).round().byte().permute(1, 2, 0)


def _displaced(crop: Tensor, offsets: Tensor) -> Tensor:
    """Copies [K, 3, h, w] of the crop, read at `offsets` [K, h or 1, w or 1, 2], in shares of its sides."""
    grid = affine_grid(torch.eye(2, 3)[None], [1, *crop.shape], align_corners=False) + 2 * offsets
    return grid_sample(crop.expand(len(grid), -1, -1, -1), grid, padding_mode="border", align_corners=False)
