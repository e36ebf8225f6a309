"""Keep a judge from learning what a policy would exploit, or what says nothing of a vehicle.

Most losers in a triplet are softer than their winner, and every winner is upright. A judge that learnt either
would have RL raise the contrast, or undo a rollover. The helpers take crops [3, h, w] in 0..1.
"""

from dataclasses import dataclass
from itertools import combinations, product

import torch
from torch import Generator, Tensor

from reindrive.media import h264_copy
from reindrive.render import retouch
from reindrive.render.retouch import Change, as_bytes, as_float, between, blurred, one_of, side_px, stretched

MIN_RECODED_PX = 48
"""On a smaller crop, compression and rescaling are real damage."""


@dataclass(frozen=True)
class Ordering:
    """Which of a row's crops beat which, and which are as good as each other."""

    wins: list[tuple[int, int]]
    ties: list[tuple[int, int]]

    @staticmethod
    def of_ladder(rungs: int) -> "Ordering":
        return Ordering(list(combinations(range(rungs), 2)), [])

    @staticmethod
    def of_hardened(rungs: int, base: int) -> "Ordering":
        plain, edited, overdone, spoilt, washed_out, recoded, edited_loser = range(rungs, rungs + 7)
        good, bad = (plain, edited, recoded), (*range(base + 1, rungs), overdone, spoilt, washed_out, edited_loser)
        wins = [*Ordering.of_ladder(rungs).wins, *product(range(base), good), *product(good, bad)]
        return Ordering(wins, [*combinations(good, 2), (plain, base), (recoded, base), (edited_loser, base + 1)])


def hardened(ladder: list[Tensor], base: int, dice: Generator) -> list[Tensor]:
    """uint8 crops: each rung jittered, and then the copies of rung `base` that `Ordering.of_hardened` names.

    The next rung is edited too, or a roll would mark a winner.
    """
    crops = [as_float(crop) for crop in ladder]
    plain = crops[base]
    spoilt = _overdone(plain, dice) if between(0, 1, dice) < 0.6 else one_of((flat, erased), dice)(plain, 1, dice)
    copies = [plain, _edited(plain, dice), _overdone(plain, dice), spoilt]
    jittered = [_jittered(crop, dice) for crop in crops]
    copies += [_washed_out(plain, dice), _recoded(plain, dice), _edited(crops[base + 1], dice)]
    return [as_bytes(crop) for crop in (*jittered, *copies)]


def oversharpened(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    return _sharpened(crop, 0.5 + 3 * strength**2, dice)


def contrast_boosted(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    return stretched(crop, one_of((crop.mean(), torch.tensor(0.45)), dice), 0.2 + 1.2 * strength**2)


def oversaturated(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    return stretched(crop, crop.mean(0), 0.4 + 3 * strength**2)


def speckled(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    if between(0, 1, dice) < 0.3:
        hit = torch.rand(crop.shape[1:], generator=dice) < 0.005 + 0.08 * strength**2
        return torch.where(hit, torch.rand(crop.shape[1:], generator=dice).round(), crop)
    grain = retouch.field(crop, 4, side_px(crop) / one_of((1, between(2, 8, dice)), dice), dice)
    return crop + (0.02 + 0.06 * strength) * (grain[:1] + between(0, 1, dice) * grain[1:])


def flat(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    shade = one_of((crop.mean((1, 2), keepdim=True), torch.tensor(one_of((0.0, 0.5, 1.0), dice))), dice)
    return crop.lerp(shade, strength * (one_of((1, between(0.7, 1, dice)), dice) if shade.ndim else 1))


def erased(crop: Tensor, strength: float, dice: Generator) -> Tensor:
    box = (retouch.positions(crop).abs().amax(-1) < between(0.35, 0.5, dice)).float()
    return crop.lerp(one_of((retouch.erased(crop), flat(crop, 1, dice)), dice), strength * box)


OVERDONE: tuple[Change, ...] = (oversharpened, contrast_boosted, oversaturated, speckled)


def _overdone(crop: Tensor, dice: Generator) -> Tensor:
    strength = between(0.1, 1, dice)
    for kind in torch.randperm(len(OVERDONE), generator=dice)[: one_of((1, 1, 2), dice)]:
        crop = OVERDONE[kind](crop, strength, dice)
    return crop


def _edited(crop: Tensor, dice: Generator) -> Tensor:
    draw = between(0, 1, dice)
    if draw < 0.7:
        degrees = one_of((90, 180, 270, between(-180, 180, dice), between(-45, 45, dice), between(-45, 45, dice)), dice)
        crop = retouch.rolled(crop, degrees, one_of(("reflection", "border", "zeros"), dice))
    return crop * between(0.2, 0.7, dice) if draw > 0.6 else crop


def _washed_out(crop: Tensor, dice: Generator) -> Tensor:
    """Without this, a judge that is taught against high contrast prefers low."""
    return crop.lerp(one_of((crop.mean(), crop.mean((1, 2), keepdim=True)), dice), between(0.35, 0.95, dice))


def _recoded(crop: Tensor, dice: Generator) -> Tensor:
    finer = round(12 * max(1 - side_px(crop) / (2 * MIN_RECODED_PX), 0))
    return as_float(h264_copy(as_bytes(crop), crf=round(between(18, 28, dice)) - finer))


def _jittered(crop: Tensor, dice: Generator) -> Tensor:
    """Mild changes of look and of encoding, drawn apart for each crop, so that they say nothing of which one wins."""
    if between(0, 1, dice) < 0.7:
        crop = _sharpened(crop, between(-0.3, 0.3, dice), dice)
        crop = stretched(crop, crop.mean(), between(-0.15, 0.15, dice))
        crop = stretched(crop, crop.mean(0), between(-0.2, 0.2, dice)) + between(-0.05, 0.05, dice)
    if side_px(crop) >= MIN_RECODED_PX and between(0, 1, dice) < 0.25:
        crop = retouch.rescaled(crop, between(0.65, 1, dice), one_of(("bicubic", "bicubic", "bilinear"), dice))
    if side_px(crop) >= MIN_RECODED_PX and between(0, 1, dice) < 0.4:
        crop = retouch.compressed(crop, round(between(50, 95, dice)))
    return crop


def _sharpened(crop: Tensor, amount: float, dice: Generator) -> Tensor:
    return stretched(crop, blurred(crop, between(0.7, 2.5, dice)), amount)
