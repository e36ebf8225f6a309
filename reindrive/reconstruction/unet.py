"""The multi-view U-Net: convolutions within each view, and attention across all views at the coarsest level."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, scaled_dot_product_attention

HEAD_WIDTH = 16


class ChannelNorm(nn.LayerNorm):
    """Of each pixel alone, so that the size of a view does not matter."""

    def forward(self, maps: Tensor) -> Tensor:
        return super().forward(maps.movedim(1, -1)).movedim(-1, 1)


class Block(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(ChannelNorm(width), _conv(width, width), nn.SiLU(), _conv(width, width))

    def forward(self, maps: Tensor) -> Tensor:
        return maps + super().forward(maps)


class UNet(nn.Module):
    def __init__(self, inputs: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.first = _conv(inputs, widths[0])
        self.down = nn.ModuleList(nn.Sequential(nn.Conv2d(a, b, 2, 2), Block(b)) for a, b in pairwise(widths))
        self.norm = nn.LayerNorm(widths[-1])
        self.project, self.mix = nn.Linear(widths[-1], 3 * widths[-1]), nn.Linear(widths[-1], widths[-1])
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(widths))
        self.up = nn.ModuleList(Block(width) for width in widths[:-1])

    def forward(self, images: Tensor, real: Tensor) -> list[Tensor]:
        """From [B * V, C, H, W] to each level's features, finest first. `real` [B, V] is false for padding."""
        levels = [self.first(images)]
        for down in self.down:
            levels.append(down(levels[-1]))
        levels[-1] = levels[-1] + self._across_views(levels[-1], real)
        for n in reversed(range(len(self.up))):
            coarser = interpolate(self.narrow[n](levels[n + 1]), levels[n].shape[2:], mode="bilinear")
            levels[n] = self.up[n](levels[n] + coarser)
        return levels

    def _across_views(self, maps: Tensor, real: Tensor) -> Tensor:
        tokens = maps.movedim(1, -1).reshape(len(real), -1, maps.shape[1])
        query, key, value = self.project(self.norm(tokens)).unflatten(-1, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        readable = torch.repeat_interleave(real, maps[0, 0].numel(), dim=1)[:, None, None]
        mixed = self.mix(scaled_dot_product_attention(query, key, value, readable).transpose(1, 2).flatten(2))
        return mixed.view(len(maps), *maps.shape[2:], -1).movedim(-1, 1)


def _conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)
