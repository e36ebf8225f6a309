"""A user's own preferences: a CSV file with the columns `better` and `worse`, and optionally `scene`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from scipy.cluster.hierarchy import DisjointSet

from reindrive.config.errors import Problems, UserError
from reindrive.config.tables import read_table
from reindrive.media import resized
from reindrive.media.footage import Footage, spread
from reindrive.perception.detectors import Detector, DetectorConfig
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


def read_pairs(path: Path, config: DetectorConfig) -> list[Pair]:
    """Paths are relative to the file. Without a `scene`, pairs that are linked by shared files are of one scene."""
    rows = read_table(path, ("better", "worse"), ("scene",), rigour="loose")
    if not rows:
        raise UserError(f"{path} has a header and no rows; add some.")
    pairs, problems = [], Problems()
    for row in rows:
        better, worse = (path.parent / Path(row.text(column)).expanduser() for column in ("better", "worse"))
        with problems.at(row.place):
            if better.resolve() == worse.resolve():
                raise UserError(f"{better} is both better and worse; correct the row.")
            pairs.append(Pair(better, worse, row.cells.get("scene", "")))
            if not pairs[-1].is_crops:
                config.aligned([better, worse])
    problems.raise_any()
    return _with_scenes(pairs)


def _with_scenes(pairs: list[Pair]) -> list[Pair]:
    """Each group of linked pairs takes the first scene that is named in it, or else the number of its first pair."""
    linked = DisjointSet(file.resolve() for pair in pairs for file in (pair.better, pair.worse))
    for pair in pairs:
        linked.merge(pair.better.resolve(), pair.worse.resolve())
    groups, names = [linked[pair.better.resolve()] for pair in pairs], dict[Path, str]()
    for number, pair in sorted(enumerate(pairs), key=lambda entry: not entry[1].scene):
        names.setdefault(groups[number], pair.scene or f"pair {number + 1}")
    return [replace(pair, scene=pair.scene or names[group]) for pair, group in zip(pairs, groups, strict=True)]


def pair_rows(
    pair: Pair, frames: int, config: DetectorConfig, detector: Callable[[], Detector], min_size_px: float
) -> Iterator[Row]:
    if pair.is_crops:
        best, worst = (next(Footage.open(path).read([0])) for path in (pair.better, pair.worse))
        size = torch.tensor([best.shape[:2], worst.shape[:2]]).amin(0).tolist()
        yield row_of(str(pair.better), 0, best=resized(best, *size), worst=resized(worst, *size))
        return
    both = config.aligned([pair.better, pair.worse])
    indices = spread(len(both.times_s), frames)
    for index, images in zip(indices.tolist(), both.read(both.times_s[indices]), strict=True):
        units = Units.from_boxes([vehicles_in(images, detector())], min_size_px)
        for track, (best, worst) in zip(units.track.tolist(), units.cut(images[:, None]), strict=True):
            yield row_of(f"{index}/{track}", index, best=best, worst=worst)
