"""Which kind of condition a model was trained on, and the control channels that Gaussians add.

The transformer's own configuration holds the kind, so it goes wherever the model does.
"""

from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, pad, pixel_unshuffle

from reindrive.config.errors import UserError
from reindrive.generators.base import LatentGrid

Guides = Literal["none", "depth", "both"]
"""What a model reads beside the Gaussians' colour: nothing, their depth, or their depth and opacity."""
KEY = "_gaussian_guides"
"""Absent from a model of pseudo-images. Diffusers keeps a key that begins so, and passes it to no constructor."""
PER_GUIDE = 16
"""Channels: a latent cell's 4 frames, each as 2 by 2 values."""


def guide_count(guides: Guides | None) -> int:
    return get_args(Guides).index(guides or "none")


def require_kind(model: str, guides: Guides | None, gaussians: bool) -> None:
    """Either kind would load and run on the other's conditions, and give a wrong video."""
    if gaussians and guides is None:
        raise UserError(
            f"{model} was trained on pseudo-images of LiDAR points, and reconstruction gives it Gaussians. "
            "Use --model freegen, or train one with `reindrive sft --config freegen`."
        )
    if guides and not gaussians:
        raise UserError(
            f"{model} was trained on Gaussians, and would be given pseudo-images of LiDAR points. "
            "Add --config freegen or --reconstruction, or use a model of the point-cloud recipe, such as nano."
        )


def require_widenable(model: str, has: Guides | None, wanted: Guides) -> None:
    if guide_count(has) > guide_count(wanted):
        raise UserError(f"model '{model}' was trained with guides {has}, and cannot lose one; use --guides {has}.")


def widen(network: Any, guides: Guides) -> None:
    """Make it a model of Gaussians. The new channels' weights are zero, so its output stays as it was."""
    layer, added = network.vace_patch_embedding, guide_count(guides) - guide_count(network.config.get(KEY))
    weight = layer.weight
    zeros = weight.new_zeros(len(weight), added * PER_GUIDE, *weight.shape[2:])
    layer.weight = nn.Parameter(torch.cat([weight.data, zeros], dim=1), weight.requires_grad)
    layer.in_channels = layer.weight.shape[1]
    network.register_to_config(vace_in_channels=layer.in_channels, **{KEY: guides})


def with_geometry(latents: Tensor, geometry: Tensor, grid: LatentGrid) -> Tensor:
    """The latents of the colour, then the channels of both guides, from uint8 [N, T, H, W, 2].

    VACE's own mask is binarised, and the VAE would cost a pass for each. On the reference frame they are zero.
    """
    frames = torch.cat([geometry[:, :1].expand(-1, grid.frames_per_cell - 1, -1, -1, -1), geometry], dim=1)
    cells = frames.to(latents.device).unflatten(1, (-1, grid.frames_per_cell)).permute(0, 1, 5, 2, 3, 4)
    channels = pixel_unshuffle(avg_pool2d(cells.flatten(0, 1).flatten(1, 2) / 127.5 - 1, grid.cell_px // 2), 2)
    channels = channels.unflatten(0, (len(geometry), -1)).transpose(1, 2)
    return torch.cat([latents, pad(channels, (0, 0, 0, 0, grid.reference_frames, 0))], dim=1)
