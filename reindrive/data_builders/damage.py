"""Damage for the losers of a triplet, after the ways in which video generators spoil a vehicle.

Each kind takes a crop [3, h, w] in 0..1, a strength in 0..1 and a generator. Lengths are shares of the crop's sides.
"""

from collections.abc import Sequence

import torch
from torch import Generator, Tensor
from torch.nn.functional import interpolate, max_pool2d

from reindrive.render.retouch import (
    Change,
    as_bytes,
    as_float,
    between,
    blurred,
    direction,
    displaced,
    erased,
    field,
    one_of,
    positions,
    side_px,
    spot,
)

TAPS = torch.linspace(-0.5, 0.5, 13)[:, None, None, None]


def motion_blur(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    return displaced(crop, TAPS * 0.2 * strength * direction(dice)).mean(0)


def elastic(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    cells = between(4, 14, dice)
    return displaced(crop, strength * 0.15 / cells**0.6 * _flow(crop, cells, dice))[0]


def defocus(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    return blurred(crop, 0.4 + 0.04 * strength * side_px(crop))


def ghosting(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    offset = (0.03 + between(0.05, 0.2, dice) * strength) * direction(dice)
    return crop.lerp(displaced(crop, offset + 0.01 * _flow(crop, 4, dice))[0], 0.2 + 0.3 * strength)


def blotches(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    """Patches of wrong paint."""
    mask = torch.sigmoid((field(crop, 1, between(5, 16, dice), dice) - 1.6 + strength) * between(4, 14, dice))
    paint = between(0.05, 0.8, dice) + between(0.02, 0.3, dice) * field(crop, 3, 5, dice)
    return crop.lerp(paint.clamp(0, 1), mask * (0.55 + 0.45 * strength))


def streaks(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    """Needles dragged along one direction, as a reconstruction shows from a new viewpoint."""
    along, reach = direction(dice), torch.randn(round(between(12, 60, dice)), generator=dice)
    across = positions(crop) @ torch.stack([-along[1], along[0]])
    offsets = 0.16 * strength * reach[((across / 1.5 + 0.5) * len(reach)).long(), None] * along
    return displaced(crop, (TAPS[::2] + 0.5) * offsets).mean(0)


def smear(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    return displaced(crop, (TAPS[::2] + 0.5) * 0.11 * strength * _flow(crop, between(3, 8, dice), dice)).mean(0)


def local_warp(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    mask = spot(crop, between(0.2, 0.35, dice), dice)[..., None]
    return displaced(crop, 0.09 * strength * mask * _flow(crop, between(5, 10, dice), dice))[0]


def melt(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    """Detail runs together while outlines stay crisp, so that sharpness alone does not tell."""
    crop = elastic(crop, between(0.2, 0.7, dice) * strength, dice)
    guide, tolerance = blurred(crop, 0.02 * strength * side_px(crop)), between(0.1, 0.3, dice)
    near = displaced(guide, 0.05 * strength * torch.randn(16, 1, 1, 2, generator=dice))
    weights = (-(near - guide).square().sum(1, keepdim=True) / tolerance**2).softmax(0)
    smooth = (weights * near).sum(0)
    return smooth + between(0, 1.5, dice) * (smooth - blurred(smooth, 0.02 * side_px(crop)))


def noise(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    size = [max(round(side / one_of((1, 1, 2, 3), dice)), 2) for side in crop.shape[1:]]
    grain = torch.randn(1, one_of((1, 3), dice), *size, generator=dice)
    return crop + (0.02 + 0.13 * strength) * interpolate(grain, crop.shape[1:], mode="bicubic")[0]


def holes(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    """Gaps between points that were never filled."""
    gaps = (field(crop, 1, between(14, 48, dice), dice) > 1.9 - 1.2 * strength).float()
    return crop.lerp(torch.tensor(one_of((0.0, 0.0, 0.5, 1.0), dice)), gaps)


def misplaced(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    """Parts that belong elsewhere on the vehicle."""
    for _ in range(3):
        elsewhere = displaced(crop, (between(0.12, 0.3, dice) * direction(dice)).view(1, 1, 1, 2), "reflection")[0]
        crop = crop.lerp(elsewhere, spot(crop, 0.08 + 0.17 * strength, dice, reach=0.3))
    return crop


def fading(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    """The road shows through."""
    return crop.lerp(erased(crop), between(0.6, 1, dice) * spot(crop, 0.12 + 0.3 * strength, dice))


def bleeding(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    """Light or dark parts swell over their neighbours."""
    reach, sign = max(round(0.035 * strength * side_px(crop)), 1), one_of((-1, 1), dice)
    swollen = sign * max_pool2d(sign * crop, 2 * reach + 1, 1, reach)
    return elastic(swollen, 0.3 * strength, dice)


PAPER_KINDS: tuple[Change, ...] = (motion_blur, elastic)
KINDS: tuple[Change, ...] = (
    *PAPER_KINDS,
    *(defocus, ghosting, blotches, streaks, smear, local_warp, melt, noise, holes, misplaced, fading, bleeding),
)


def damaged(crop: Tensor, strength: float, dice: Generator, kinds: Sequence[Change] = KINDS) -> Tensor:
    """A uint8 crop [h, w, 3] with one kind of damage or two, sometimes on a part of it only.

    The draws do not depend on the strength, so one seed gives the same damage at any strength.
    """
    clean = result = as_float(crop)
    for _ in range(one_of((1, 1, 2), dice)):
        result = one_of(kinds, dice)(result, strength, dice).clamp(0, 1)
    if between(0, 1, dice) < 0.2:
        result = clean.lerp(result, spot(clean, between(0.3, 0.45, dice), dice))
    return as_bytes(result)


def _flow(crop: Tensor, cells: float, dice: Generator) -> Tensor:
    return field(crop, 2, cells, dice).permute(1, 2, 0)[None]
