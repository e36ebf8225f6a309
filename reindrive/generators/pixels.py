"""Between our uint8 videos [N, T, H, W, 3] and a VAE's [N, 3, T, H, W] in -1..1."""

import torch
from torch import Tensor, nn


def to_signal(videos: Tensor) -> Tensor:
    return videos.permute(0, 4, 1, 2, 3).float() / 127.5 - 1


def to_videos(signal: Tensor, rounded: bool = True) -> Tensor:
    videos = ((signal.float() + 1) * 127.5).clamp(0, 255).permute(0, 2, 3, 4, 1)
    return to_bytes(videos) if rounded else videos


def to_bytes(videos: Tensor) -> Tensor:
    return videos.round().byte()


def use_channels_last(vae: nn.Module) -> None:
    """The 3D convolutions run two to three times as fast in this layout."""
    for module in vae.modules():
        if isinstance(module, nn.Conv3d):
            module.weight.data = module.weight.data.contiguous(memory_format=torch.channels_last_3d)
