"""Keep a judge from learning that more contrast is better, which a policy finds out within a few steps.

Every loser in a triplet is softer than its winner, so sharpness alone would rank them.
The helpers take crops [3, h, w] in 0..1.
"""

import torch
from torch import Tensor
from torch.nn.functional import interpolate
from torchvision.transforms.v2.functional import gaussian_blur


def ladder_pairs(rungs: int) -> Tensor:
    """[2, P]: the better and the worse crop of every pair of a ladder."""
    return torch.triu_indices(rungs, rungs, offset=1)


def hardened(ladder: Tensor, generator: torch.Generator) -> Tensor:
    """From uint8 [R, h, w, 3] to 3R - 2 crops: each jittered, all but the worst as they are, and those overdone."""
    crops = ladder.permute(0, 3, 1, 2) / 255
    jittered, overdone = [_jittered(c, generator) for c in crops], [_overdone(c, generator) for c in crops[:-1]]
    return (torch.stack([*jittered, *crops[:-1], *overdone]).clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1)


def hardened_pairs(rungs: int) -> Tensor:
    """[2, P] into `hardened`: the jittered ladder keeps its order, and a crop beats itself and the next, overdone."""
    plain, overdone = torch.arange(rungs, 3 * rungs - 2).chunk(2)
    return torch.cat([ladder_pairs(rungs), torch.stack([plain, overdone]), torch.stack([plain[:-1], overdone[1:]])], 1)


def _jittered(crop: Tensor, dice: torch.Generator) -> Tensor:
    """Mild changes of look, drawn apart for each crop, so that they say nothing of which one wins."""
    crop = _sharpened(crop, _between(-0.4, 0.5, dice), dice)
    crop = _stretched(crop, crop.mean(), _between(-0.2, 0.2, dice))
    return _stretched(crop, crop.mean(0), _between(-0.2, 0.2, dice)) + _between(-0.05, 0.05, dice)


def _overdone(crop: Tensor, dice: torch.Generator) -> Tensor:
    """One or two of too much sharpness, contrast, saturation and blotchy detail."""
    strength = _between(0.2, 1, dice)
    kinds = (
        lambda x: _sharpened(x, 1.5 * strength, dice),
        lambda x: _stretched(x, x.mean(), 0.7 * strength),
        lambda x: _stretched(x, x.mean(0), strength),
        lambda x: x + 0.07 * strength * _blotches(x.shape[1:], dice),
    )
    for kind in torch.randperm(len(kinds), generator=dice)[: int(_between(1, 3, dice))]:
        crop = kinds[kind](crop)
    return crop


def _stretched(crop: Tensor, about: Tensor, amount: float) -> Tensor:
    return crop + amount * (crop - about)


def _sharpened(crop: Tensor, amount: float, dice: torch.Generator) -> Tensor:
    kernel = min(7, 2 * min(crop.shape[1:]) - 1)
    return _stretched(crop, gaussian_blur(crop, [kernel, kernel], [_between(0.7, 2.5, dice)]), amount)


def _blotches(size: torch.Size, dice: torch.Generator) -> Tensor:
    across_px = _between(2, 8, dice)
    noise = torch.randn(1, 4, *(max(int(side / across_px), 2) for side in size), generator=dice)
    return interpolate(noise[:, :1] + _between(0, 1, dice) * noise[:, 1:], size, mode="bicubic")[0]


def _between(low: float, high: float, dice: torch.Generator) -> float:
    return low + (high - low) * float(torch.rand((), generator=dice))
