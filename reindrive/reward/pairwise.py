"""The ReinDriveGen reward: in each unit, the share of the other videos that a video decisively beats."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

from reindrive.config.compute import Compute
from reindrive.config.errors import UserError, require_at_least
from reindrive.perception.detectors import Detector, load_detector
from reindrive.render import Condition
from reindrive.render.units import MIN_SIZE_PX, Units, squared
from reindrive.reward.judge import Judge

CROPS_PER_PASS = 128


@dataclass(frozen=True, eq=False)
class Verdict:
    units: Units
    scores: Tensor
    """[M, N]: each video's score in each unit."""

    @property
    def per_video(self) -> Tensor:
        return self.units.area_weighted(self.scores)


JUDGE = "judge"
"""The judge's name among a reward's terms."""


@dataclass(frozen=True)
class RewardConfig:
    """How a group of videos is scored."""

    units: str = "scene"
    """Where vehicles are: `scene`, or a detector run on the first video (yolo26x.pt, facebook/detr-resnet-50)."""
    detector_threshold: float = 0.5
    """The confidence from which a detection counts."""
    min_size_px: float = MIN_SIZE_PX
    """Vehicles smaller than a square of this side are not judged."""
    threshold: float = 0.85
    """A pair is decisive above this probability."""
    function: str | None = None
    """Your own reward in place of the judge's, as module:name. The judge still evaluates."""
    weights: dict[str, float] = field(default_factory=dict)
    """Mix rewards instead, as in '{judge: 1, "module:name": 0.3}'. Each is standardised over the group first."""

    def __post_init__(self) -> None:
        require_at_least(1, min_size_px=self.min_size_px)
        if not 0.5 <= self.threshold < 1:
            raise UserError(f"reward.threshold is {self.threshold}; use a probability from 0.5 to below 1.")
        if self.function and self.weights:
            raise UserError(f"reward.function and reward.weights are both set; move {self.function} into the weights.")
        if not all(map(math.isfinite, self.terms.values())) or not any(self.terms.values()):
            raise UserError(f"reward.weights is {self.weights}; give finite weights, at least one of them not 0.")

    @property
    def terms(self) -> dict[str, float]:
        return self.weights or {self.function or JUDGE: 1.0}


def win_rates(preferences: Tensor, threshold: float) -> Tensor:
    """From probabilities [..., N, N] that row beats column to each row's share [..., N] of decisive wins."""
    return (preferences > threshold).sum(-1) / (preferences.shape[-1] - 1)


class PairwiseReward:
    def __init__(self, judge: Judge, config: RewardConfig, compute: Compute) -> None:
        self.judge, self.config, self.compute = judge.to(compute.torch_device), config, compute
        self.detector: Detector | None = None
        if config.units != "scene":
            self.detector = load_detector(config.units, config.detector_threshold, compute.torch_device, compute.dtype)

    def __call__(self, videos: Tensor, condition: Condition) -> Verdict:
        units = self.units(videos[0], condition)
        return self.verdict(self.features(videos, condition, units), units)

    def units(self, video: Tensor, condition: Condition) -> Units:
        if self.detector is None:
            return Units.from_scene(condition, self.config.min_size_px)
        corner = torch.tensor([video.shape[2], video.shape[1]] * 2)
        inside = [boxes.clamp(min=0).minimum(corner) for boxes in self.detector(video.byte())]
        return Units.from_boxes(inside, self.config.min_size_px)

    @torch.no_grad()
    def features(self, videos: Tensor, condition: Condition | None, units: Units) -> Tensor:
        """[N, M, F] on the CPU. Each crop is embedded once."""
        side, count = self.judge.architecture.crop_px, len(videos)
        at_once = max(CROPS_PER_PASS // count, 1)
        videos, parts = videos.to(self.compute.torch_device), [torch.empty(0, count, self.judge.width)]
        for first in range(0, len(units), at_once):
            crops = torch.cat([squared(crop, side) for crop in units[first : first + at_once].cut(videos)])
            with self.compute.autocast():
                parts.append(self.judge.embed(crops).unflatten(0, (-1, count)).cpu())
        return torch.cat(parts).transpose(0, 1).contiguous()

    def verdict(self, features: Tensor, units: Units) -> Verdict:
        return Verdict(units, win_rates(self.compare(features), self.config.threshold))

    @torch.no_grad()
    def compare(self, features: Tensor) -> Tensor:
        """From features [N, M, F] to [M, N, N] on the CPU: in each unit, the probability that row beats column."""
        parts = features.transpose(0, 1).to(self.compute.torch_device).split(CROPS_PER_PASS)
        return torch.cat([self.judge.head(part).sigmoid().cpu() for part in parts])

    def preferences(self, videos: Tensor, units: Units) -> Tensor:
        return self.compare(self.features(videos, None, units))

    def win_probability(self, challenger: Tensor, baseline: Tensor, units: Units) -> float:
        """E(c): the area-weighted mean probability that the challenger's crop beats the baseline's."""
        return float(units.area_weighted(self.preferences(torch.stack([challenger, baseline]), units)[:, 0, 1]))
