"""A perceptual error: the squared distance between unit features of a timm network, over positions and stages.

It has the form of LPIPS without its learned weights, so it never carries that name.
"""

import timm
import torch
from torch import Tensor
from torch.nn.functional import normalize

from reindrive.config.errors import loading_model
from reindrive.config.hub import require_hub_file


def require_network(name: str) -> None:
    require_hub_file(f"timm/{name}", "model.safetensors")


class PerceptualError:
    def __init__(self, name: str, stages: tuple[int, ...], device: torch.device) -> None:
        with loading_model(f"timm/{name}", RuntimeError):
            network = timm.create_model(name, pretrained=True, features_only=True, out_indices=stages)
        self.network = network.to(device).eval().requires_grad_(False)
        self.mean, self.deviation = (torch.tensor(network.pretrained_cfg[k], device=device) for k in ("mean", "std"))

    def __call__(self, images: Tensor, truths: Tensor) -> Tensor:
        """From images [N, H, W, 3] in 0..1 to [N]."""
        ours, theirs = (self.network(((x - self.mean) / self.deviation).movedim(-1, 1)) for x in (images, truths))
        apart = (normalize(a, eps=1e-3) - normalize(b, eps=1e-3) for a, b in zip(ours, theirs, strict=True))
        return torch.stack([stage.square().sum(1).mean((1, 2)) for stage in apart]).mean(0)
