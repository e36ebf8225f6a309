"""Measures of frames alone: the Fréchet distance, and VBench's three."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, normalize

Interpolator = Callable[[Tensor, Tensor], Tensor]
"""From the uint8 frames [T, H, W, 3] before and after to those halfway between, in 0..255."""
BLUR_PX = 9


def stretched(frames: Tensor, height: int, width: int) -> Tensor:
    """uint8 [T, H, W, 3] at another size, without cropping."""
    resized = interpolate(frames.permute(0, 3, 1, 2), (height, width), mode="bilinear", antialias=True)
    return resized.permute(0, 2, 3, 1).contiguous()


def frechet_distance(one: Tensor, other: Tensor) -> float:
    """Between Gaussians fitted to two sets of features [N, F]: `|m1 - m2|² + tr(C1 + C2 - 2 sqrt(C1 C2))`.

    With `C = RᵀR`, the root's trace is the nuclear norm of `R1 R2ᵀ`, which stays exact with fewer rows than features.
    """
    one, other = one.double(), other.double()
    a, b = (torch.linalg.qr((x - x.mean(0)) / (len(x) - 1) ** 0.5, mode="r").R for x in (one, other))
    spread = a.square().sum() + b.square().sum() - 2 * torch.linalg.matrix_norm(a @ b.T, "nuc")
    return float((one.mean(0) - other.mean(0)).square().sum() + spread.clamp(min=0))


def consistency(features: Tensor) -> float:
    """The mean cosine of each later frame's features [T, F] with the first's and the previous one's, floored at 0."""
    unit = normalize(features.float())
    return float(torch.stack([unit[1:] @ unit[0], (unit[1:] * unit[:-1]).sum(1)]).clamp(min=0).mean())


def smoothness(video: Tensor, interpolator: Interpolator) -> float:
    """One minus the mean error, as a share of 255, with which every odd frame is rebuilt from its two neighbours."""
    errors = [
        (interpolator(video[odd - 1, None], video[odd + 1, None]).cpu().float() - video[odd]).abs().mean()
        for odd in range(1, len(video) - 1, 2)
    ]
    return 1 - float(torch.stack(errors).mean()) / 255


def blend(before: Tensor, after: Tensor) -> Tensor:
    """An interpolator without weights. It knows nothing of motion, so it also counts smooth movement as error."""
    return (before.float() + after) / 2


def sharpness(frames: Tensor) -> Tensor:
    """A quality score [T] without weights: the share of the contrast between neighbouring pixels that a blur removes.

    It is taken along the blurrier axis. Noise raises it as much as detail does.
    """
    grey, shares = frames.float().mean(-1), []
    for image in (grey, grey.mT):
        steps = image.diff(dim=-1)
        blurred = avg_pool2d(steps, (1, BLUR_PX), stride=1, padding=(0, BLUR_PX // 2))
        shares.append((steps.abs() - blurred.abs()).clamp(min=0).sum((1, 2)) / steps.abs().sum((1, 2)).clamp(min=1e-6))
    return torch.minimum(*shares)
