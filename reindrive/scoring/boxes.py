"""A boxes file: CSV with the columns frame, left, top, right and bottom, or labels from `reindrive generate`."""

import json
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from reindrive.config.errors import UserError, reading
from reindrive.config.tables import Row, read_table
from reindrive.media.alignment import Aligned, same_aspect
from reindrive.media.footage import Footage
from reindrive.scene.scene import VEHICLES

Boxes = list[tuple[int, list[float]]]
"""Each with its frame."""
COLUMNS = ("frame", "left", "top", "right", "bottom")


def read_boxes(path: Path, videos: Aligned, drawn_on: str | None) -> dict[int, Tensor]:
    """Boxes [n, 4] at the videos' common size, by index into their common times."""
    clip, by_frame = _drawn_on(videos, drawn_on), defaultdict(list)
    for frame, box in (_labelled if path.suffix.lower() == ".json" else _tabled)(path, clip):
        by_frame[frame].append(box)
    size = torch.tensor([videos.width, videos.height] * 2)
    scale = size / torch.tensor([clip.width, clip.height] * 2)
    # A frame that the slowest video lacks lends its boxes to the nearest that it has, unless a nearer frame does.
    chosen = {}
    for frame in by_frame:
        gaps_s = np.abs(videos.times_s - clip.times_s[frame])
        if clip.times_s[frame] <= videos.times_s[-1] + clip.interval_s:
            chosen[float(gaps_s.min()), frame] = int(gaps_s.argmin())
    if not chosen:
        raise UserError(f"{path} has no vehicle's box in the frames that all the videos have; add some.")
    return {
        index: (torch.tensor(by_frame[frame]) * scale).clamp(min=0).minimum(size)
        for (_, frame), index in sorted(chosen.items(), reverse=True)
    }


def _labelled(path: Path, clip: Footage) -> Boxes:
    fix = f"Give this video's labels/NAME.json of `reindrive generate`, or CSV with {','.join(COLUMNS)}."
    with reading(path, fix, TypeError, ZeroDivisionError):
        record = json.loads(path.read_bytes())
        height, width, frames = record["camera"]["height"], record["camera"]["width"], record["frames"]
        if len(frames) != len(clip) or not same_aspect((height, width), (clip.height, clip.width)):
            raise UserError(
                f"{path} describes {len(frames)} frames of {width}x{height}, and {clip.path} has {len(clip)} of "
                f"{clip.width}x{clip.height}. {fix}"
            )
        return [
            (frame, np.multiply(seen["box_2d"], [clip.width / width, clip.height / height] * 2).tolist())
            for frame, entry in enumerate(frames)
            for seen in entry["objects"]
            if seen["box_2d"] and seen["category"] in VEHICLES
        ]


def _tabled(path: Path, clip: Footage) -> Boxes:
    return [_checked(row, clip) for row in read_table(path, COLUMNS, rigour="loose")]


def _drawn_on(videos: Aligned, name: str | None) -> Footage:
    if name is not None:
        for clip in videos.clips:
            if clip.path.resolve() == Path(name).expanduser().resolve():
                return clip
        raise UserError(f"boxes_of is {name}, which is not among the videos; name one of them.")
    if len({(clip.height, clip.width, round(clip.interval_s, 3)) for clip in videos.clips}) > 1:
        raise UserError("the videos differ in size or frame rate; name the one that the boxes fit with --boxes_of.")
    return max(videos.clips, key=len)


def _checked(row: Row, clip: Footage) -> tuple[int, list[float]]:
    if (frame := row.whole("frame")) >= len(clip):
        raise row.error(f"frame is {frame}, and {clip.path} has frames 0 to {len(clip) - 1}.")
    for column in COLUMNS[1:]:
        if re.fullmatch(r"[1-9],\d{3}", text := row.text(column)):
            raise row.error(f"{column} is '{text}', whose comma may mark thousands or decimals; give whole pixels.")
    left, top, right, bottom = box = [row.number(column) for column in COLUMNS[1:]]
    inside = max(left, 0) < min(right, clip.width) and max(top, 0) < min(bottom, clip.height)
    if not inside or max(right, bottom) <= 1:
        raise row.error(
            f"the box covers nothing of the {clip.width}x{clip.height} frame; "
            "give its edges in pixels, with left below right and top below bottom."
        )
    return frame, box
