"""A boxes file: CSV with the columns frame, left, top, right and bottom, or labels from `reindrive generate`."""

import json
import math
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from reindrive.config.errors import UserError, reading
from reindrive.media.alignment import Aligned
from reindrive.media.footage import Footage
from reindrive.media.tables import read_table

COLUMNS = ("frame", "left", "top", "right", "bottom")
VEHICLES = ("car", "van", "truck", "bus")


def read_boxes(path: Path, videos: Aligned, drawn_on: str | None) -> dict[int, Tensor]:
    """Boxes [n, 4] at the videos' common size, by index into their common times."""
    clip, by_frame = _drawn_on(videos, drawn_on), defaultdict(list)
    for place, cells in _labelled(path, clip) if path.suffix.lower() == ".json" else read_table(path, COLUMNS):
        frame, *box = _checked(f"{path}:{place}", cells, clip)
        by_frame[int(frame)].append(box)
    size = torch.tensor([videos.width, videos.height] * 2)
    scale = size / torch.tensor([clip.width, clip.height] * 2)
    # A frame that the slowest video lacks lends its boxes to the nearest that it has, unless a nearer frame does.
    chosen = {}
    for frame in by_frame:
        gaps_s = np.abs(videos.times_s - clip.times_s[frame])
        if clip.times_s[frame] <= videos.times_s[-1] + clip.interval_s:
            chosen[float(gaps_s.min()), frame] = int(gaps_s.argmin())
    return {
        index: (torch.tensor(by_frame[frame]) * scale).clamp(min=0).minimum(size)
        for (_, frame), index in sorted(chosen.items(), reverse=True)
    }


def _labelled(path: Path, clip: Footage) -> list[tuple[int, dict[str, str]]]:
    with reading(path, f"Give labels/NAME.json of `reindrive generate`, or CSV with {','.join(COLUMNS)}.", TypeError):
        record = json.loads(path.read_bytes())
        scale = [clip.width / record["camera"]["width"], clip.height / record["camera"]["height"]] * 2
        return [
            (frame, dict(zip(COLUMNS, map(str, [frame, *np.multiply(seen["box_2d"], scale)]), strict=True)))
            for frame, entry in enumerate(record["frames"])
            for seen in entry["objects"]
            if seen["box_2d"] and seen["category"] in VEHICLES
        ]


def _drawn_on(videos: Aligned, name: str | None) -> Footage:
    if name is not None:
        for clip in videos.clips:
            if clip.path.resolve() == Path(name).expanduser().resolve():
                return clip
        raise UserError(f"boxes_of is {name}, which is not among the videos; name one of them.")
    if len({(clip.height, clip.width, round(clip.interval_s, 3)) for clip in videos.clips}) > 1:
        raise UserError("the videos differ in size or frame rate; name the one that the boxes fit with --boxes_of.")
    return max(videos.clips, key=len)


def _checked(place: str, cells: dict[str, str], clip: Footage) -> list[float]:
    numbers = []
    for column in COLUMNS:
        try:
            numbers.append(float(cells[column]))
        except ValueError:
            numbers.append(math.nan)
        if not math.isfinite(numbers[-1]):
            raise UserError(f"{place}: {column} is '{cells[column]}'; give a number such as 120 or 120.5.")
    frame, left, top, right, bottom = numbers
    if not frame.is_integer() or not 0 <= frame < len(clip):
        raise UserError(f"{place}: frame is {frame:g}, and {clip.path} has frames 0 to {len(clip) - 1}.")
    if (
        not (max(left, 0) < min(right, clip.width) and max(top, 0) < min(bottom, clip.height))
        or max(right, bottom) <= 1
    ):
        raise UserError(
            f"{place}: the box covers nothing of the {clip.width}x{clip.height} frame; "
            "give its edges in pixels, with left below right and top below bottom."
        )
    return numbers
