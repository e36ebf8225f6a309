"""Panacea's layers, which follow each of the UNet's own transformer blocks. Each starts as the identity."""

from dataclasses import dataclass
from typing import Any

import torch
from diffusers.models.attention_processor import Attention
from diffusers.models.embeddings import get_timestep_embedding
from torch import Tensor, nn

from reindrive.scene.rig import NOBODY


@dataclass(frozen=True, eq=False)
class Axes:
    """How the UNet's batch unfolds into B clips of T frames of V views."""

    frames: int
    neighbours: Tensor
    """[V, 2]."""
    linked: Tensor | None
    """[B]: 1 for a clip whose frames attend to each other, and 0 for one of separate images; None if all are such."""

    def unfolded(self, tokens: Tensor) -> Tensor:
        return tokens.unflatten(0, (-1, self.frames, len(self.neighbours)))


class _Mixer(nn.Module):
    """Attention along one axis, and then to the text, each added through a projection that starts at zero."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        width, heads, text_width = block.attn1.query_dim, block.attn1.heads, block.attn2.cross_attention_dim
        self.norm, self.text_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attention = Attention(width, heads=heads, dim_head=width // heads)
        self.to_text = Attention(width, text_width, heads=heads, dim_head=width // heads)
        for weight in (*self.attention.to_out.parameters(), *self.to_text.to_out.parameters()):
            nn.init.zeros_(weight)

    def change(self, tokens: Tensor, mixed: Tensor, text: Tensor) -> Tensor:
        return mixed + self.to_text(self.text_norm(tokens + mixed), text)


class AcrossViews(_Mixer):
    """Each view's tokens read those of its two neighbours."""

    def forward(self, tokens: Tensor, text: Tensor, axes: Axes) -> Tensor:
        own, table = axes.unfolded(self.norm(tokens)), axes.neighbours
        # Reading one neighbour twice equals reading it once.
        table = table.where(table != NOBODY, table.flip(1))
        context = own.index_select(2, table.clamp(min=0).flatten()).reshape(len(tokens), -1, tokens.shape[-1])
        mixed = axes.unfolded(self.attention(own.flatten(0, 2), context)) * (table[:, :1, None] != NOBODY)
        return tokens + self.change(tokens, mixed.flatten(0, 2), text)


class AcrossFrames(_Mixer):
    """Each token reads those at its own place in the other frames."""

    def forward(self, tokens: Tensor, text: Tensor, axes: Axes) -> Tensor:
        if axes.linked is None:
            return tokens
        own = axes.unfolded(self.norm(tokens)).permute(0, 2, 3, 1, 4)
        positions = get_timestep_embedding(torch.arange(axes.frames, device=tokens.device), tokens.shape[-1])
        mixed = self.attention((own + positions.to(own.dtype)).flatten(0, 2)).reshape(own.shape)
        change = axes.unfolded(self.change(tokens, mixed.permute(0, 3, 1, 2, 4).flatten(0, 2), text))
        return tokens + (change * axes.linked.to(change.dtype).view(-1, 1, 1, 1, 1)).flatten(0, 2)


def zero_conv(channels: int, width: int) -> nn.Conv2d:
    """Adding its output to a first layer's equals giving that layer more input channels, with weights of zero."""
    layer = nn.Conv2d(channels, width, 3, padding=1, bias=False)
    nn.init.zeros_(layer.weight)
    return layer
