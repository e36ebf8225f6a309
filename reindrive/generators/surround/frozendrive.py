"""FrozenDrive's parts. The backbone gains no weight: its decoder's self-attention is only given more to read."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from diffusers.models.attention_processor import AttnProcessor2_0
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from reindrive.config.seeds import seeded
from reindrive.render.layout import MARK_PLANE

POSE_FREQUENCIES, POSE_SCALE = 128, 10.0
VIEW_OCTAVES = 4


class JoinedAttention(AttnProcessor2_0):
    """Stock attention over the tokens of all views, with the previous frame's appended to the keys and values."""

    def __init__(self) -> None:
        super().__init__()
        self.views, self.recording = 1, False
        self.reference: Tensor | None = None

    def __call__(
        self, attn: Any, hidden_states: Tensor, encoder_hidden_states: Tensor | None = None, attention_mask: Any = None
    ) -> Tensor:
        joined = context = hidden_states.unflatten(0, (-1, self.views)).flatten(1, 2)
        if self.recording:
            self.reference = joined
        elif self.reference is not None:
            context = torch.cat([joined, self.reference], dim=1)
        return super().__call__(attn, joined, context).reshape(hidden_states.shape)


def join_decoder(unet: Any) -> list[JoinedAttention]:
    layers = [module for name, module in unet.up_blocks.named_modules() if name.endswith(".attn1")]
    for layer in layers:
        layer.set_processor(JoinedAttention())
    return [layer.processor for layer in layers]


@contextmanager
def referring(processors: list[JoinedAttention], previous_pass: Any) -> Iterator[None]:
    """Within, each layer also reads what it was given during `previous_pass()`."""
    try:
        for processor in processors:
            processor.recording = True
        previous_pass()
        for processor in processors:
            processor.recording = False
        yield
    finally:
        for processor in processors:
            processor.recording, processor.reference = False, None


class ViewAndPose(nn.Module):
    """Which camera this is, and how the ego moved since the last frame, for the ControlNet's first layer."""

    frequencies: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        drawn = POSE_SCALE * torch.randn(2, POSE_FREQUENCIES, generator=seeded("pose"), device="cpu")
        self.register_buffer("frequencies", drawn.half().float())  # so that weights stored in fp16 keep their phases
        self.view, self.pose = nn.Linear(2 * VIEW_OCTAVES, width), nn.Linear(2 * POSE_FREQUENCIES, width)
        for weight in self.parameters():
            nn.init.zeros_(weight)

    def forward(self, view_turns: Tensor, previous_from_ego: Tensor, rows: int, columns: int) -> Tensor:
        """From each view's index as a share of the count [V], and poses [B, T, 4, 4], to [B, T, V, width, h, w]."""
        device = view_turns.device
        y, x = torch.meshgrid(*(torch.linspace(-1, 1, n, device=device) for n in (rows, columns)), indexing="ij")
        # Sums of products, since autocast would round a matrix product's phases away.
        grid = torch.stack([x, y, torch.zeros_like(x), torch.ones_like(x)], dim=-1)
        moved = (previous_from_ego[:, :, None, None, :2] * grid[:, :, None]).sum(-1)
        pose = self.pose(_fourier((moved[..., None] * self.frequencies).sum(-2)))
        view = self.view(_fourier(view_turns[:, None] * 2 ** torch.arange(VIEW_OCTAVES, device=device)))
        return pose.permute(0, 1, 4, 2, 3)[:, :, None] + view[..., None, None]


def _fourier(turns: Tensor) -> Tensor:
    return torch.cat([(2 * math.pi * turns).sin(), (2 * math.pi * turns).cos()], dim=-1)


def class_weights(counts: Tensor) -> Tensor:
    """All boxes over each class's boxes; 0 for a class that has none."""
    return (counts.sum() / counts.clamp(min=1)) * (counts > 0)


def rarity(planes: Tensor, weights: Tensor, cell_px: int) -> Tensor:
    """[..., 1, h, w]: the largest weight among the boxes that cover each latent cell, or 0."""
    covered = ((planes[..., :MARK_PLANE, :, :] > 0) * weights[:, None, None]).amax(-3, keepdim=True)
    return max_pool2d(covered.flatten(0, -4), cell_px).unflatten(0, planes.shape[:-3])
