"""A user's own preferences: a CSV file with the columns `better` and `worse`, and optionally `scene`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch

from reindrive.config.errors import Problems, UserError
from reindrive.media import resized
from reindrive.media.alignment import Aligned
from reindrive.media.footage import Footage, spread
from reindrive.media.tables import read_table
from reindrive.perception.detectors import Detector
from reindrive.perception.vehicles import vehicles_in
from reindrive.render.units import Units
from reindrive.reward.triplet_store import Row, row_of


@dataclass(frozen=True)
class Pair:
    better: Path
    worse: Path
    scene: str

    @property
    def is_crops(self) -> bool:
        """Two images are crops of one vehicle, and two videos are searched for vehicles."""
        return all(Footage.open(path).images == (path,) for path in (self.better, self.worse))


def read_pairs(path: Path, fps: float | None) -> list[Pair]:
    """Paths are relative to the file. Without a `scene`, pairs that share a file are of one scene."""
    pairs, problems, scenes = [], Problems(), dict[Path, str]()
    for line, cells in read_table(path, ("better", "worse")):
        better, worse = (path.parent / Path(cells[column]).expanduser() for column in ("better", "worse"))
        with problems.at(f"{path}:{line}"):
            if better.resolve() == worse.resolve():
                raise UserError(f"{better} is both better and worse; correct the row.")
            pairs.append(
                Pair(better, worse, cells.get("scene") or scenes.get(better) or scenes.get(worse) or str(line))
            )
            scenes |= dict.fromkeys((better, worse), pairs[-1].scene)
            if not pairs[-1].is_crops:
                Aligned.open([better, worse], fps)
    problems.raise_any()
    return pairs


def pair_rows(
    pair: Pair, frames: int, fps: float | None, detector: Callable[[], Detector], min_size_px: float
) -> Iterator[Row]:
    if pair.is_crops:
        best, worst = (next(Footage.open(path).read([0])) for path in (pair.better, pair.worse))
        size = torch.tensor([best.shape[:2], worst.shape[:2]]).amin(0).tolist()
        yield row_of(str(pair.better), 0, best=resized(best, *size), worst=resized(worst, *size))
        return
    both = Aligned.open([pair.better, pair.worse], fps)
    indices = spread(len(both.times_s), frames)
    for index, images in zip(indices.tolist(), both.read(both.times_s[indices]), strict=True):
        units = Units.from_boxes([vehicles_in(images, detector())], min_size_px)
        for track, (best, worst) in zip(units.track.tolist(), units.cut(images[:, None]), strict=True):
            yield row_of(f"{index}/{track}", index, best=best, worst=worst)
