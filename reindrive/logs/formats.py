"""The kinds of raw log, and how each is recognised from a path."""

import hashlib
import pkgutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from reindrive.config.console import progress
from reindrive.config.errors import reading
from reindrive.logs.assembly import Log
from reindrive.scene import Scene


class Reader(Protocol):
    """A module with these three functions."""

    def logs_at(self, path: Path, /) -> list[Path]:
        """The logs of this kind that `path` is, or is the root of."""

    def files(self, log: Path, /) -> list[Path]:
        """Every file that the log's scene could depend on."""

    def read(self, log: Path, /) -> Log: ...


MODULES = {
    "Waymo v1": "waymo.v1",
    "Waymo v2": "waymo.v2",
    "KITTI raw": "kitti",
    "Argoverse 2": "argoverse",
    "plain": "plain.reader",
    "nuScenes": "nuscenes.reader",
}


def readers() -> dict[str, Reader]:
    """Imported on first use, so that synthetic scenes need neither pyarrow nor protobuf."""
    return {name: pkgutil.resolve_name(f"reindrive.logs.{module}") for name, module in MODULES.items()}


@dataclass(frozen=True)
class RawLog:
    path: Path
    format: str

    @property
    def name(self) -> str:
        """Alike for a Waymo segment in either version."""
        name = self.path.stem if self.path.is_file() else self.path.resolve().name
        return name.removeprefix("segment-").removesuffix("_with_camera_labels") if self.format == "Waymo v1" else name

    def read(self) -> tuple[Scene, Iterator[tuple[int, Tensor]]]:
        """The scene without points, and its sweeps, which are read only as they are taken."""
        with reading(f"the {self.format} log {self.path}", "Check it against its original.", TypeError):
            log = readers()[self.format].read(self.path)
            return log.scene(self.name), _sweeps(log)

    def digest(self) -> str:
        """Changes when a file of the log is added, removed or written, and not when the log is moved."""
        stats = ((file.name, file.stat()) for file in readers()[self.format].files(self.path) if file.is_file())
        listing = sorted((name, stat.st_size, int(stat.st_mtime)) for name, stat in stats)
        return hashlib.sha256(repr(listing).encode()).hexdigest()[:16]


def _sweeps(log: Log) -> Iterator[tuple[int, Tensor]]:
    for frame, points in progress(log.sweeps(), "Sweeps", log.sweep_count):
        finite = np.isfinite(points)  # many LiDARs write NaN for a beam with no return
        yield frame, torch.from_numpy(np.ascontiguousarray(points if finite.all() else points[finite.all(1)], "f4"))
