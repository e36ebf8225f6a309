"""What the reader and the denoiser share."""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

HEADS = 4


def attend(queries: Tensor, pairs: Tensor, real: Tensor | None = None) -> Tensor:
    """Queries [N, Q, W] on keys and values [N, K, 2W]. On so few tokens the fused CPU kernel is slower."""
    q, k, v = (part.unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in (queries, *pairs.chunk(2, -1)))
    scores = (q * q.shape[-1] ** -0.5) @ k.mT
    if real is not None:
        scores = scores + torch.where(real, 0, -1e4).to(scores)[:, None, None]
    return (scores.softmax(-1) @ v).transpose(1, 2).flatten(2)


def normed(x: Tensor) -> Tensor:
    return layer_norm(x, x.shape[-1:])


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


class SelfAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: Tensor, real: Tensor | None = None) -> Tensor:
        mixed, width = self.mix(normed(x)), x.shape[-1]
        return x + self.out(attend(mixed[..., :width], mixed[..., width:], real))
