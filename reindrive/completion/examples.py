"""Training pairs: a vehicle reshaped at random, and what a real drive might have recorded of it."""

import math

import torch
from torch import Tensor

from reindrive.completion.network import Architecture
from reindrive.completion.surfaces import Surface, resampled
from reindrive.geometry import rotation_about
from reindrive.logs.fusion import GROUND_CLEARANCE_M


class _Draws:
    def __init__(self, generator: torch.Generator) -> None:
        self.generator = generator

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * float(torch.rand((), generator=self.generator))

    def chance(self, share: float) -> bool:
        return self.between(0, 1) < share

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator)


def example(surface: Surface, architecture: Architecture, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """The observed points and as many true ones as the network predicts, in its coordinates."""
    draw = _Draws(generator)
    seen = _recorded(surface, draw)
    xyz = _reshaped(surface, draw) if draw.chance(0.7) else surface.xyz
    size_m = surface.size_m
    if draw.chance(0.7):  # a labelled box is a little loose, off centre and turned
        size_m = size_m * (0.97 + 0.13 * draw.uniform(3))
        xyz = xyz @ rotation_about("z", 0.015 * draw.normal()).T + draw.normal(3) * torch.tensor([0.07, 0.04, 0.04])
    observed = xyz[seen]
    if draw.chance(0.6):  # fusion smears a surface, and beams that pass through glass hit the seats
        observed = observed + draw.between(0, 0.05) * draw.normal(len(seen), 3)
        inside = (draw.uniform(len(seen)) < draw.between(0, 0.2)) & (observed[:, 2] > 0)
        observed[inside] *= 0.2 + 0.8 * draw.uniform(int(inside.sum()), 3)
    scale = architecture.scale(size_m)
    truth = xyz[resampled(len(xyz), architecture.queries * architecture.patch_points, generator)]
    return observed[resampled(len(observed), architecture.input_points, generator)] * scale, truth * scale


def _recorded(surface: Surface, draw: _Draws) -> Tensor:
    """The indices of the points that a sensor on another car might return, standing still or driving past."""
    azimuth = draw.between(0, 2 * math.pi) if draw.chance(0.7) else math.pi * draw.chance(0.6) + draw.between(-0.2, 0.2)
    azimuths = [azimuth, azimuth + draw.between(-2.5, 2.5)] if draw.chance(0.4) else [azimuth]
    range_m, height_m = float(surface.size_m[0]) * draw.between(1, 6), draw.between(1.6, 2.3)
    in_view = torch.stack([surface.seen_from(surface.sensor_at(a, range_m, height_m)) for a in azimuths]).any(0)
    above_road_m = surface.xyz[:, 2] + surface.size_m[2] / 2
    odds = (in_view & (above_road_m > GROUND_CLEARANCE_M)).float()
    if draw.chance(0.4):  # windows return little
        odds[above_road_m > surface.size_m[2] * draw.between(0.55, 0.7)] *= draw.between(0, 0.4)
    if draw.chance(0.3):  # something else is in the way
        along = surface.xyz @ draw.normal(3)
        odds[along > along[in_view].quantile(draw.between(0.3, 0.9))] = 0
    if draw.chance(0.2):  # it is far away
        odds *= 10 ** draw.between(-2.3, -0.7)
    returned = draw.uniform(len(odds)) < odds
    return (returned if returned.any() else in_view).nonzero()[:, 0]


def _reshaped(surface: Surface, draw: _Draws) -> Tensor:
    """The points of another plausible vehicle in the same box: rounder, with its cabin and waist elsewhere."""
    x, y, z = (2 * surface.xyz / surface.size_m).unbind(1)
    upper = (z + 1) / 2
    x = x + draw.between(-0.25, 0.25) * (1 - x**2) * upper + draw.between(-0.2, 0.3) * x * (1 - x**2) * upper
    z = z + draw.between(-0.2, 0.2) * (1 - z**2)
    droop = torch.where(x > 0, draw.between(0, 0.4), draw.between(0, 0.3))
    z = z - droop * x**2 * (z + 1) * upper
    x = x * (1 - draw.between(0, 0.12) * y.abs() ** 3 - draw.between(0, 0.1) * (z + 0.3) ** 2)
    y = y * (1 - draw.between(0, 0.2) * x**4 - draw.between(0, 0.2) * upper**3)
    shaped = torch.stack([x, y, z], dim=1)
    low, high = shaped.aminmax(dim=0)
    return (shaped - (low + high) / 2) / (high - low) * surface.size_m
