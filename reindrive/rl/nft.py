"""The DiffusionNFT loss. It knows nothing of networks or devices."""

import torch
from torch import Tensor

from reindrive.diffusion import NoiseLevel

MAX_ADVANTAGE = 5.0


def optimality(advantage: Tensor) -> Tensor:
    """r in 0..1, where 0.5 is indifferent."""
    return 0.5 + advantage.clamp(-MAX_ADVANTAGE, MAX_ADVANTAGE) / (2 * MAX_ADVANTAGE)


def nft_loss(
    velocity: Tensor, old: Tensor, clean: Tensor, noisy: Tensor, level: NoiseLevel, r: Tensor, beta: float
) -> Tensor:
    """The loss per sample [N], for latents [N, ...] and an `r` that broadcasts over them.

        positive = (1 - beta) * old + beta * velocity        negative = (1 + beta) * old - beta * velocity
        loss     = 5 / beta * mean(r * error(positive) + (1 - r) * error(negative))

    `error` is the squared error of the implied clean latent, over its detached mean absolute error.
    """
    cells = tuple(range(1, clean.ndim))

    def error(implicit: Tensor) -> Tensor:
        miss = level.clean_from_velocity(noisy, implicit) - clean
        return miss.square() / miss.detach().abs().mean(cells, keepdim=True).clamp(min=1e-5)

    step = beta * (velocity - old)
    return MAX_ADVANTAGE / beta * torch.lerp(error(old - step), error(old + step), r).mean(cells)
