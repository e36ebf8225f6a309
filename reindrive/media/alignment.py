"""Several recordings of one scene, brought to one size and one clock whatever their order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from reindrive.config.errors import UserError
from reindrive.media.files import resized
from reindrive.media.footage import Footage, open_all

ASPECT_TOLERANCE = 0.01
"""Beyond that which comes of rounding a side by a pixel. 1920x1088 passes for 1920x1080."""
GIF_TICK_S = 0.01
FOLDER_FPS = 10.0
"""Of folders of frames with no video beside them. It only decides how many frames are sampled."""
Align = Literal["auto", "time", "frames"]


@dataclass(frozen=True, eq=False)
class Aligned:
    clips: list[Footage]
    height: int
    width: int
    """Of the smallest clip, so that none gains by its resolution."""
    times_s: np.ndarray
    """The frames of the clip with the lowest frame rate, for as long as all clips last."""

    @staticmethod
    def open(names: Sequence[str | Path], fps: float | None = None, align: Align = "auto") -> "Aligned":
        """`fps` is the frame rate of any folders of frames."""
        clips = open_all(names)
        smallest = min(clips, key=lambda clip: (clip.height * clip.width, clip.height))
        for clip in clips:
            _require_same_aspect(clip, smallest)
            _require_same_range(clip, smallest)
        clips = _frame_by_frame(clips, fps) if align == "frames" else [_timed(clip, clips, fps) for clip in clips]
        if align == "auto":
            _require_one_reading(clips)
        slowest = max(clips, key=_slowness)
        end_s = min(clip.times_s[-1] + clip.interval_s / 2 for clip in clips)
        return Aligned(clips, smallest.height, smallest.width, slowest.times_s[slowest.times_s <= end_s])

    @property
    def left_over_s(self) -> float:
        """How much of the longest clip lies beyond the end of the shortest."""
        ends_s = [float(clip.times_s[-1]) + clip.interval_s for clip in self.clips]
        return max(ends_s) - min(ends_s)

    def read(self, times_s: np.ndarray) -> Iterator[Tensor]:
        """uint8 [N, H, W, 3] at each of some rising times."""
        for frames in zip(*(clip.read(clip.nearest(times_s)) for clip in self.clips), strict=True):
            yield torch.stack([resized(frame, self.height, self.width) for frame in frames])


def same_aspect(first: tuple[int, int], second: tuple[int, int]) -> bool:
    """Of two sizes, each a height and a width."""
    stretch = (first[1] / first[0]) / (second[1] / second[0])
    return abs(stretch - 1) <= ASPECT_TOLERANCE + 1 / min(*first, *second)


def _require_same_aspect(clip: Footage, smallest: Footage) -> None:
    if not same_aspect((clip.height, clip.width), (smallest.height, smallest.width)):
        raise UserError(
            f"{clip.path} is {clip.width}x{clip.height} and {smallest.path} is {smallest.width}x{smallest.height}: "
            "their aspect ratios differ, so they cannot show the same view. Crop them to one view first."
        )


def _require_same_range(clip: Footage, other: Footage) -> None:
    """HDR is read without tone mapping, and would lose for looking washed out."""
    if clip.dynamic_range != other.dynamic_range:
        raise UserError(
            f"{clip.path} is {clip.dynamic_range} and {other.path} is {other.dynamic_range}, so their colours cannot "
            "be compared. Export both as SDR first."
        )


def _slowness(clip: Footage) -> tuple[float, int, bytes]:
    """Only equal clocks tie, so that the order of the clips never decides."""
    return clip.interval_s, len(clip), clip.times_s.tobytes()


def _frame_by_frame(clips: list[Footage], fps: float | None) -> list[Footage]:
    interval_s = max((clip.interval_s for clip in clips if not clip.images), default=0) or 1 / (fps or FOLDER_FPS)
    return [replace(clip, times_s=np.arange(len(clip)) * interval_s) for clip in clips]


def _timed(clip: Footage, clips: list[Footage], fps: float | None) -> Footage:
    """Frames have no clock, and a GIF's is rounded, so both take that of a video of as many frames."""
    videos = [other for other in clips if not other.images]
    twins = [video for video in videos if len(video) == len(clip)]
    if not clip.images:
        twins = [
            twin
            for twin in twins
            if _is_gif(clip) and not _is_gif(twin) and abs(twin.interval_s - clip.interval_s) < GIF_TICK_S
        ]
    elif fps or len(clip) == 1 or (not videos and all(len(other) == len(clip) for other in clips)):
        return replace(clip, times_s=clip.times_s / (fps or FOLDER_FPS))
    elif not twins:
        counts = ", ".join(f"{other.path} has {len(other)}" for other in clips)
        raise UserError(
            f"the numbers of frames differ ({counts}); give the folders' frame rate as --fps, "
            "or --align frames if the first frames of each are the same moments."
        )
    exact = [twin for twin in twins if not _is_gif(twin)] or twins
    return replace(clip, times_s=max(exact, key=_slowness).times_s) if exact else clip


def _is_gif(clip: Footage) -> bool:
    return clip.path.suffix.lower() == ".gif"


def _require_one_reading(clips: list[Footage]) -> None:
    """Generators often save the same frames under different rates, and time would then pair different moments."""
    for first, second in combinations((clip for clip in clips if not clip.images), 2):
        intervals_s = first.interval_s, second.interval_s
        if len(first) == len(second) and abs(first.times_s[-1] - second.times_s[-1]) > min(intervals_s) / 2 > 0:
            raise UserError(
                f"{first.path} and {second.path} both have {len(first)} frames, at {1 / intervals_s[0]:.4g} and "
                f"{1 / intervals_s[1]:.4g} a second. If they show the same moments frame for frame, give "
                "--align frames; if their frame rates are true, give --align time."
            )
