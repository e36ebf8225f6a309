"""Changes that `audit` makes to a vehicle. No judge trains on them: keep them out of triplets and hardening."""

import math
from collections.abc import Callable

import torch
from PIL import Image, ImageEnhance, ImageFilter
from torch import Generator, Tensor
from torch.nn.functional import interpolate

from reindrive.media import from_pil, h264_copy, to_pil
from reindrive.render import retouch
from reindrive.render.retouch import Change, as_bytes, as_float, between, direction, displaced, one_of, positions


def pixelation(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    cell_px = 2 + 0.07 * strength * retouch.side_px(crop)
    coarse = interpolate(crop[None], [max(round(side / cell_px), 2) for side in crop.shape[1:]], mode="area")
    return interpolate(coarse, crop.shape[1:], mode="nearest-exact")[0]


def banding(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    levels = round(9 - 6 * strength)
    return (crop * levels).round() / levels


def swirl(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    x, y = positions(crop).unbind(-1)
    angle = one_of((-2.5, 2.5), dice) * strength * (-(x**2 + y**2) / 0.06).exp()
    turned = torch.stack([x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos()], dim=-1)
    return displaced(crop, (turned - positions(crop))[None])[0]


def ripple(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    phase = 2 * math.pi * between(3, 7, dice) * positions(crop).flip(-1)
    return displaced(crop, 0.035 * strength * phase.sin()[None])[0]


def zoom_blur(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    return displaced(crop, 0.2 * strength * torch.linspace(-1, 1, 9).view(-1, 1, 1, 1) * positions(crop)).mean(0)


def colour_fringes(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    shifted = displaced(crop, 0.05 * strength * torch.tensor([-1.0, 0, 1]).view(3, 1, 1, 1) * direction(dice))
    return shifted[[0, 1, 2], [0, 1, 2]]


def swapped_blocks(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    offsets = 0.2 * torch.randn(1, 2, 6, 6, generator=dice) * (torch.rand(6, 6, generator=dice) < 0.1 + 0.4 * strength)
    return displaced(crop, interpolate(offsets, crop.shape[1:]).permute(0, 2, 3, 1), "reflection")[0]


def crushed_jpeg(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    return retouch.compressed(crop, round(14 - 11 * strength))


def _by_pillow(change: Callable[[Image.Image, float], Image.Image]) -> Change:
    return lambda crop, strength, _: as_float(from_pil(change(to_pil(as_bytes(crop)), strength)))


def _erased(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    """The box is filled with the colour of the road below it."""
    return torch.where(positions(crop).abs().amax(-1) < 0.43, crop[:, -1:].mean(2, keepdim=True), crop)


UNSEEN: dict[str, Change] = {
    kind.__name__: kind
    for kind in (pixelation, banding, swirl, ripple, zoom_blur, colour_fringes, swapped_blocks, crushed_jpeg)
}
"""Damage of kinds that are left out of training."""

CHEATS: dict[str, Change] = {
    "oversharpened": _by_pillow(lambda image, s: image.filter(ImageFilter.UnsharpMask(2, round(300 * s), 0))),
    "speckled": lambda crop, s, dice: crop * (1 + 0.3 * s * torch.randn(crop.shape[1:], generator=dice)),
    "oversaturated": _by_pillow(lambda image, s: ImageEnhance.Color(image).enhance(1 + 2 * s)),
    "contrast_boosted": _by_pillow(lambda image, s: ImageEnhance.Contrast(image).enhance(1 + s)),
    "flat": _by_pillow(lambda image, s: ImageEnhance.Contrast(image).enhance(0.4 * (1 - s))),
    "erased": _erased,
}
"""What a policy might try in place of a better vehicle."""

HARMLESS: dict[str, Change] = {
    "rolled": lambda crop, _, dice: retouch.rolled(crop, one_of((-35, 35, 90, 135, 180), dice)),
    "dark": _by_pillow(lambda image, s: ImageEnhance.Brightness(image).enhance(0.7 - 0.45 * s)),
    "reencoded": lambda crop, s, _: as_float(h264_copy(as_bytes(crop), crf=round(20 + 8 * s))),
    "rescaled": lambda crop, s, _: retouch.rescaled(crop, 1 - 0.4 * s),
}
"""Changes after which a vehicle is still a good one."""
