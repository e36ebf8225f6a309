"""Two rewards to copy from: `--reward.weights '{judge: 1, "reindrive.reward.examples:steadier": 0.3}'`."""

import torch
from torch import Tensor

from reindrive.render import Condition
from reindrive.render.units import Units
from reindrive.reward.pairwise import Verdict


def steadier(videos: Tensor, condition: Condition) -> Tensor:
    """One score per video: less flicker, as the second difference in time, is better."""
    return torch.stack([-video.float().diff(n=2, dim=0).abs().mean() for video in videos])


class Painted:
    """One score per vehicle and frame: less of its window is left black, as unobserved surfaces are in a condition."""

    def features(self, videos: Tensor, condition: Condition, units: Units) -> Tensor:
        black = [(crops.amax(-1) < 20).float().mean((1, 2)) for crops in units.cut(videos)]
        return torch.stack(black, dim=1) if black else torch.empty(len(videos), 0)

    def verdict(self, features: Tensor, units: Units) -> Verdict:
        return Verdict(units, -features.T)
