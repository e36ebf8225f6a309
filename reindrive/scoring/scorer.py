"""Compare videos of one scene, vehicle by vehicle, holding one frame of each in memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from reindrive.config.compute import Compute
from reindrive.config.console import progress
from reindrive.config.errors import UserError, require_at_least
from reindrive.media import from_pil, jpeg_bytes, resized, to_pil
from reindrive.media.alignment import Aligned
from reindrive.media.footage import spread
from reindrive.perception.detectors import Detector, DetectorConfig
from reindrive.perception.vehicles import vehicles_in
from reindrive.render.units import MIN_SIZE_PX, Units, squared
from reindrive.reward.judge import Judge
from reindrive.reward.pairwise import CROPS_PER_PASS, win_rates

FRAMES_PER_SECOND, FEWEST_FRAMES, MOST_FRAMES = 2, 12, 96
SHOWN_PX = 256
GREY_LEVELS = 3
"""How far apart a codec may leave the channels of a grey pixel."""


@dataclass(frozen=True, kw_only=True)
class ScorerConfig(DetectorConfig):
    judge: str = "footage"
    """footage, for real and full-size videos; nano, for the bundled model's; or a folder from `reindrive judge`."""
    frames: int | None = None
    """Frames judged, evenly spread. By default two a second, at least 12 and at most 96."""
    min_size_px: float = MIN_SIZE_PX
    """Vehicles smaller than a square of this side, in the smallest video, are not judged."""
    threshold: float = 0.85
    """A pair is decisive above this probability."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, min_size_px=self.min_size_px, frames=1 if self.frames is None else self.frames)
        if not 0.5 <= self.threshold < 1:
            raise UserError(f"threshold is {self.threshold}; use a probability from 0.5 to below 1.")

    def frames_of(self, times_s: np.ndarray) -> int:
        return self.frames or min(max(round(FRAMES_PER_SECOND * times_s[-1]), FEWEST_FRAMES), MOST_FRAMES)


class NoVehicle(UserError):
    """There is nothing to judge, and so no score."""


@dataclass(frozen=True, eq=False)
class Moment:
    """One vehicle in one frame, as each video shows it."""

    frame: int
    time_s: float
    box: list[float]
    preferences: Tensor
    """[N, N]: the probability that row beats column."""
    pictures: list[bytes]
    """JPEG files."""

    @property
    def severity(self) -> float:
        """How surely the worst video loses, times the vehicle's side."""
        left, top, right, bottom = self.box
        return float(self.preferences.max() - 0.5) * math.sqrt((right - left) * (bottom - top))


@dataclass(frozen=True, eq=False)
class Ranking:
    """Videos are in the order in which they were given."""

    units: Units
    preferences: Tensor
    """[M, N, N]: in each unit, the probability that row beats column."""
    frames: int
    """How many were searched."""
    worst: list[Moment]
    threshold: float
    in_grey: bool
    """Whether any frame was compared without colour, because one video has none."""

    @property
    def preference(self) -> list[float]:
        """Each video's area-weighted mean probability of beating the others."""
        return self._mean(against_others(self.preferences))

    @property
    def win_rate(self) -> list[float]:
        """Each video's area-weighted share of decisive wins."""
        return self._mean(win_rates(self.preferences, self.threshold))

    def _mean(self, values: Tensor) -> list[float]:
        return [round(value, 6) for value in self.units.area_weighted(values.double()).tolist()]


def against_others(preferences: Tensor) -> Tensor:
    """From [..., N, N] to each row's mean [..., N], leaving out its 0.5 against itself."""
    return (preferences.double().sum(-1) - 0.5) / (preferences.shape[-1] - 1)


@torch.no_grad()
def embed(judge: Judge, crops: Sequence[Tensor], compute: Compute) -> Tensor:
    """From uint8 crops of any sizes to features [n, F]."""
    squares = torch.cat([squared(crop[None], judge.architecture.crop_px) for crop in crops])
    with compute.autocast():
        return torch.cat([judge.embed(part.to(compute.torch_device)) for part in squares.split(CROPS_PER_PASS)])


class Scorer:
    """Loads its networks when they are first needed, and keeps them for further calls."""

    def __init__(self, config: ScorerConfig | None = None) -> None:
        self.config = config or ScorerConfig()

    @cached_property
    def judge(self) -> Judge:
        return Judge.load(self.config.judge).to(self.config.torch_device)

    @cached_property
    def detector(self) -> Detector:
        return self.config.load_detector()

    def rank(self, *videos: str | Path) -> Ranking:
        if len(videos) < 2:
            raise UserError("a judge compares videos; give two or more of one scene.")
        return self.rank_aligned(self.config.aligned(videos))

    def rank_aligned(self, videos: Aligned, boxes: dict[int, Tensor] | None = None, moments: int = 0) -> Ranking:
        """`boxes`, by index into the videos' times, take the detector's place. The worst `moments` keep pictures."""
        config, frames = self.config, np.arange(len(videos.times_s))
        if boxes is not None:
            frames = np.array([f for f in sorted(boxes) if len(Units.from_boxes([boxes[f]], config.min_size_px))], int)
            if not len(frames):
                raise NoVehicle(f"no vehicle's box is at least {config.min_size_px:g} px; lower --min_size_px.")
        frames = frames[spread(len(frames), config.frames_of(videos.times_s))]
        found, preferences, worst, in_grey = [], [], list[Moment](), False
        stream = zip(frames.tolist(), videos.read(videos.times_s[frames]), strict=True)
        for frame, images in progress(stream, "Frames", len(frames)):
            seen = vehicles_in(images, self.detector) if boxes is None else boxes[frame]
            units = Units.from_boxes([seen], config.min_size_px)
            if not len(units):
                continue
            if 0 < sum(map(_is_grey, images)) < len(images):  # or colour would outweigh any damage
                images, in_grey = torch.stack([from_pil(to_pil(image).convert("L")) for image in images]), True
            crops = units.cut(images[:, None])
            found.append((units.frame + frame, units.box, units.track))
            preferences.append(self.compare(crops))
            if moments:
                time_s = float(videos.times_s[frame])
                for box, verdict, vehicle in zip(units.box.tolist(), preferences[-1], crops, strict=True):
                    worst.append(Moment(frame, time_s, box, verdict, [_picture(crop) for crop in vehicle]))
                worst = sorted(worst, key=lambda moment: -moment.severity)[:moments]
        if not found:
            raise NoVehicle(
                f"no vehicle of at least {config.min_size_px:g} px was found in {len(frames)} frames of "
                f"{', '.join(str(clip.path) for clip in videos.clips)}, so there is nothing to score. "
                "Raise --frames, lower --detector_threshold or --min_size_px, or give --boxes."
            )
        units = Units(*map(torch.cat, zip(*found, strict=True)))
        return Ranking(units, torch.cat(preferences), len(frames), worst, config.threshold, in_grey)

    @torch.no_grad()
    def compare(self, crops: Sequence[Tensor]) -> Tensor:
        """From each vehicle's uint8 crops [N, h, w, 3] to [M, N, N]: the probability that row beats column.

        A video's crops go through the backbone apart from the others', so that not even rounding depends on order.
        """
        features = torch.stack([embed(self.judge, own, self.config) for own in zip(*crops, strict=True)], dim=1)
        distinct, place = features.unique(dim=1, return_inverse=True)  # sorted, and equal videos tie exactly
        return self.judge.head(distinct)[:, place[:, None], place].sigmoid().cpu()


def _is_grey(image: Tensor) -> bool:
    """A blank frame is a fault, and not a grey recording."""
    some = image[::4, ::4]
    return bool((some.amax(-1) - some.amin(-1)).max() <= GREY_LEVELS < (some.max() - some.min()) / 4)


def _picture(crop: Tensor) -> bytes:
    scale = min(SHOWN_PX / max(crop.shape[:2]), 1)
    return jpeg_bytes(resized(crop, *(math.ceil(scale * side) for side in crop.shape[:2])), quality=92)
