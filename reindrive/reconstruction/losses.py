"""The reconstruction's loss: one moment's Gaussians must show what the cameras recorded at others."""

from collections import defaultdict
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from reindrive.config.errors import require_at_least
from reindrive.geometry import invert, transform
from reindrive.geometry.camera import NEAR_M
from reindrive.reconstruction.depth import CLOSEST_M
from reindrive.reconstruction.network import Reconstructor
from reindrive.reconstruction.perceptual import PerceptualError, require_network
from reindrive.reconstruction.takes import Takes
from reindrive.reconstruction.views import Views
from reindrive.render.gaussians import Splats

STAGES = (0, 1, 2)
ALONE_SHARE = 0.15
"""Of the examples, those that keep only their first camera, as many logs have no other."""


@dataclass(frozen=True)
class LossConfig:
    """Squared error, plus these."""

    perceptual: float = 0.05
    """The weight of the perceptual error."""
    network: str = "resnet18.a1_in1k"
    """The timm network whose first three stages measure it."""
    depth: float = 0.01
    """The weight of the absolute error in the logarithm of depth."""
    targets: int = 4
    """Recorded images that each reconstruction is compared with. One is of its own moment."""

    def __post_init__(self) -> None:
        require_at_least(0, perceptual=self.perceptual, depth=self.depth)
        require_at_least(2, targets=self.targets)

    def require_network(self) -> None:
        if self.perceptual:
            require_network(self.network)


class ReconstructionLoss:
    def __init__(self, config: LossConfig, device: torch.device) -> None:
        self.config, self._terms = config, defaultdict[str, list[Tensor]](list)
        self.perceptual = PerceptualError(config.network, STAGES, device) if config.perceptual else None

    def on_recorded(self, network: Reconstructor, takes: Takes, seeds: list[torch.Generator]) -> Tensor:
        """Reconstruct one moment of each take, and draw it for cameras of that moment and of others."""
        device, count = takes.left.device, self.config.targets
        draws = torch.stack([torch.rand(2 * count + 1, generator=seed) for seed in seeds]).to(device)
        alone, rows = draws[:, -1:] < ALONE_SHARE, torch.arange(len(seeds), device=device)[:, None]
        rig = takes.views.present[:, 0, :, 0, 0].sum(1, keepdim=True).masked_fill(alone, 1)
        frames, cameras = (draws[:, :count] * takes.left.shape[1]).long(), (draws[:, count:-1] * rig).long()
        sources, targets = takes.views[rows[:, 0], frames[:, 0]], takes.views[rows, frames, cameras]
        used = torch.arange(sources.rgb.shape[1], device=device) < rig
        sources = replace(sources, present=sources.present & used[..., None, None])
        # One moment's Gaussians cannot show an actor where it is at another, and should not blur it by trying.
        movers = takes.movers[rows, frames]
        moved = _covered(torch.cat([movers, movers[:, :1].expand_as(movers)], dim=2), targets)
        ignored = moved & (frames != frames[:, :1])[..., None, None]
        return self.compare(network(sources, targets.viewpoints), targets, ignored, "recorded")

    def compare(self, splats: Splats, targets: Views, ignored: Tensor, name: str) -> Tensor:
        """`ignored` is bool [B, C, H, W]. The terms are kept for `logged`, under `name`."""
        truth = targets.rgb / 255
        rgb = truth.where(ignored[..., None], splats.rgb)
        apart = (splats.depth_m.clamp(min=CLOSEST_M) / targets.depth_m).log().abs()
        terms = {
            "squared_error": (rgb - truth).square().mean(),
            "depth_error": (apart * (targets.measured & ~ignored)).mean(),
        }
        total = terms["squared_error"] + self.config.depth * terms["depth_error"]
        if self.perceptual:
            terms["perceptual_error"] = self.perceptual(rgb.flatten(0, 1), truth.flatten(0, 1)).mean()
            total = total + self.config.perceptual * terms["perceptual_error"]
        for term, value in terms.items():
            self._terms[f"{name}/{term}"].append(value.detach())
        return total

    def logged(self) -> dict[str, float]:
        """The mean of each term since the last call."""
        means = {name: float(torch.stack(values).mean()) for name, values in self._terms.items()}
        self._terms.clear()
        return means


def _covered(corners: Tensor, views: Views) -> Tensor:
    """bool [B, C, H, W]: the rectangles around boxes with `corners` [B, C, A, 8, 3], and a pixel more."""
    points = transform(invert(views.world_from_camera)[:, :, None], corners)
    focal, middle = views.intrinsics[:, :, None, None].split(2, dim=-1)
    pixels = points[..., :2] / points[..., 2:].clamp(min=NEAR_M) * focal + middle
    ahead, spans = (points[..., 2] > NEAR_M).any(-1, keepdim=True), []
    for along, side in zip(pixels.unbind(-1), views.depth_m.shape[:1:-1], strict=True):
        centres = torch.arange(side, device=corners.device) + 0.5
        spans.append((ahead & (centres > along.amin(-1, True) - 1) & (centres < along.amax(-1, True) + 1)).float())
    return spans[1].mT @ spans[0] > 0
