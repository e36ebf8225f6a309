"""Several recordings of one scene, brought to one size and one clock whatever their order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from reindrive.config.errors import UserError
from reindrive.media.files import resized
from reindrive.media.footage import Footage, open_all

ASPECT_TOLERANCE = 0.01
"""Beyond that which comes of rounding a side by a pixel. 1920x1088 passes for 1920x1080."""


@dataclass(frozen=True, eq=False)
class Aligned:
    clips: list[Footage]
    height: int
    width: int
    """Of the smallest clip, so that none gains by its resolution."""
    times_s: np.ndarray
    """The frames of the clip with the lowest frame rate, for as long as all clips last."""

    @staticmethod
    def open(names: Sequence[str | Path], fps: float | None = None) -> "Aligned":
        """`fps` is the frame rate of any folders of frames."""
        clips = open_all(names)
        smallest = min(clips, key=lambda clip: (clip.height * clip.width, clip.height))
        for clip in clips:
            _require_same_aspect(clip, smallest)
        clips = [
            replace(clip, times_s=clip.times_s / (fps or _rate(clip, clips))) if clip.images else clip for clip in clips
        ]
        slowest = max(clips, key=lambda clip: (clip.interval_s, len(clip)))
        end_s = min(clip.times_s[-1] + clip.interval_s / 2 for clip in clips)
        return Aligned(clips, smallest.height, smallest.width, slowest.times_s[slowest.times_s <= end_s])

    @property
    def left_over_s(self) -> float:
        """How much of the longest clip lies beyond the end of the shortest."""
        return max(float(clip.times_s[-1]) for clip in self.clips) - float(self.times_s[-1])

    def read(self, times_s: np.ndarray) -> Iterator[Tensor]:
        """uint8 [N, H, W, 3] at each of some rising times."""
        for frames in zip(*(clip.read(clip.nearest(times_s)) for clip in self.clips), strict=True):
            yield torch.stack([resized(frame, self.height, self.width) for frame in frames])


def _require_same_aspect(clip: Footage, smallest: Footage) -> None:
    stretch = (clip.width / clip.height) / (smallest.width / smallest.height)
    if abs(stretch - 1) > ASPECT_TOLERANCE + 1 / min(smallest.height, smallest.width):
        raise UserError(
            f"{clip.path} is {clip.width}x{clip.height} and {smallest.path} is {smallest.width}x{smallest.height}: "
            "their aspect ratios differ, so they cannot show the same view. Crop them to one view first."
        )


def _rate(images: Footage, clips: list[Footage]) -> float:
    """Frames have no clock. They take that of a video of about as many frames, or else must all be as many."""
    videos = [clip for clip in clips if not clip.images]
    if len(images) == 1 or (not videos and all(len(clip) == len(images) for clip in clips)):
        return 1.0
    alike = [video for video in videos if abs(len(video) - len(images)) <= 1 and video.interval_s]
    if not alike:
        counts = ", ".join(f"{clip.path} has {len(clip)}" for clip in clips)
        raise UserError(f"the numbers of frames differ ({counts}); give the folders' frame rate as --fps.")
    return 1 / max(video.interval_s for video in alike)
