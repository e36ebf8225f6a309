"""Cheap statistics of uint8 videos [N, T, H, W, 3] that owe nothing to any network, so that no reward can hide them."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import max_pool3d

from reindrive.config.seeds import seeded
from reindrive.render import Condition
from reindrive.render.units import Units

PROBES = 2048
LEVELS = 16
"""Of each channel, in a palette."""


@dataclass(frozen=True, eq=False)
class Signals:
    """Of one video, in shares of the full range of brightness."""

    sharpness: float
    """The mean difference between neighbouring pixels. Blur lowers it, and speckle raises it."""
    motion: float
    """The mean difference between successive frames. Freezing lowers it, and flicker raises it."""
    probes: Tensor
    """The brightness at a few fixed places."""

    @staticmethod
    def of(video: Tensor) -> "Signals":
        grey = video.sum(-1, dtype=torch.float32) / (3 * 255)
        motion, down, across = (float(grey.diff(dim=axis).abs().mean().nan_to_num()) for axis in range(3))
        places = torch.randint(grey.numel(), (PROBES,), generator=seeded("probes"))
        return Signals((down + across) / 2, motion, grey.flatten()[places.to(grey.device)].cpu())


def diversity(group: list[Signals]) -> float:
    """The mean standard deviation of a pixel over videos of one condition."""
    return float(torch.stack([video.probes for video in group]).std(0).mean())


def background_drift(video: Tensor, before: Tensor, condition: Condition) -> float:
    """The mean difference between two videos outside every vehicle's window."""
    outside = ~_on_vehicles(condition)
    return float((video.short() - before).abs().sum(-1)[outside].sum() / (3 * 255 * outside.sum().clamp(min=1)))


def foreign_colour(video: Tensor, before: Tensor, condition: Condition) -> float:
    """The share of the vehicles' windows in a colour that neither `before` nor the condition has, or comes close to.

    A judge can be won over with bright marks, which are too small to move a whole frame's statistics.
    """
    palette = torch.zeros(LEVELS, LEVELS, LEVELS)
    for image in (*before, *condition.control[0], condition.reference[0]):
        palette[_shades(image)] = 1
    near = max_pool3d(palette[None], 5, stride=1, padding=2)[0]
    return float((1 - near[_shades(video[_on_vehicles(condition)])]).mean().nan_to_num())


def _shades(pixels: Tensor) -> tuple[Tensor, ...]:
    return (pixels // (256 // LEVELS)).long().unbind(-1)


def _on_vehicles(condition: Condition) -> Tensor:
    inside = torch.zeros(condition.control.shape[1:4], dtype=torch.bool)
    for window in Units.from_scene(condition, min_size_px=1).windows():
        inside[window] = True
    return inside
