"""Distance from the true video, in the features of a network that the judge does not use.

Pixel error would reward blur.
"""

import timm
import torch
from torch import Tensor
from torch.nn.functional import normalize

from reindrive.config.errors import loading_model
from reindrive.render import Condition
from reindrive.render.units import Units, squared

NETWORK = "resnet18.a1_in1k"
STAGES = (1, 2, 3)
CROP_PX = 64


class TrueError:
    def __init__(self, device: torch.device) -> None:
        with loading_model(f"timm/{NETWORK}"):
            network = timm.create_model(NETWORK, pretrained=True, features_only=True, out_indices=STAGES)
        self.network, self.device = network.to(device).eval(), device

    def vehicles(self, video: Tensor, truth: Tensor, units: Units) -> float:
        """The area-weighted mean distance between each unit's crop and its true one."""
        pairs = torch.stack([squared(crops, CROP_PX) for crops in units.cut(torch.stack([video, truth]))])
        return float(units.area_weighted(self._distance(pairs)))

    def background(self, video: Tensor, truth: Tensor, condition: Condition) -> float:
        """The mean distance between whole frames, once every vehicle's window is copied in from the truth."""
        video = video.clone()
        for window in Units.from_scene(condition, min_size_px=1).windows():
            video[window] = truth[window]
        return float(self._distance(torch.stack([video, truth], dim=1).permute(0, 1, 4, 2, 3) / 255).mean())

    @torch.no_grad()
    def _distance(self, pairs: Tensor) -> Tensor:
        """From [M, 2, 3, h, w] in 0..1 to [M]: the squared distance of unit features, over positions and stages."""
        mean, deviation = (pairs.new_tensor(self.network.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
        distances = []
        for part in ((pairs - mean) / deviation).split(32):
            stages = [normalize(stage, dim=1) for stage in self.network(part.flatten(0, 1).to(self.device))]
            distances.append(torch.stack([(s[::2] - s[1::2]).square().sum(1).mean((1, 2)) for s in stages]).mean(0))
        return torch.cat(distances).cpu()
