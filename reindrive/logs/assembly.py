"""From what a reader finds in a log to a scene of poses and boxes, which fusion then fills with points.

Readers work in float64 and the log's own world, whose coordinates can run to millions of metres.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation, Slerp
from torch import Tensor

from reindrive.config.errors import UserError, reading
from reindrive.geometry import yaw_of
from reindrive.geometry.camera import Lens
from reindrive.scene import Actor, FileImages, Scene
from reindrive.scene.scene import ImageFile, opened_image

Array = np.ndarray
Sweeps = Iterator[tuple[int, Array]]
RESTORE = "The log is incomplete; copy or download it again."
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")
CATEGORIES = (
    *("car", "van", "truck", "bus", "tram", "pedestrian", "cyclist"),
    *("motorcycle", "bicycle", "animal", "sign", "cone", "other"),
)
"""Those that all logs share, in the order that numbers them in COCO files. A data set may have more of its own."""
SAME_TIME_S = 1e-3
MAX_LABEL_GAP_S = 1.1
"""A track is interpolated between labels this far apart, and is absent during a longer gap."""
MAX_IMAGE_OFFSET_S = 0.16
"""One dropped image can be bridged by its neighbour. A camera with a longer gap is left out."""


class Label(NamedTuple):
    time_s: float
    track: str
    category: str
    size_m: ArrayLike
    world_from_box: Array


@dataclass(frozen=True, eq=False)
class Recording:
    """One camera and its images."""

    lens: Lens
    ego_from_camera: Array
    files: Sequence[ImageFile]
    times_s: Array
    """Rising. Each frame takes the image nearest in time."""
    world_from_ego: Array | None = None
    """At each exposure; by default the frame's."""
    depths: Sequence[Path] = ()
    """A depth map for each of the files, or none."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Log:
    times_s: Array
    """[T], on the same clock as images and labels."""
    world_from_ego: Array
    cameras: dict[str, Recording]
    labels: Sequence[Label]
    sweep_count: int
    sweeps: Callable[[], Sweeps]
    """Reads, one at a time, each swept frame and its points [N, 3] in the ego frame."""
    map_lines: Sequence[Array] = ()
    map_areas: dict[str, list[Array]] = field(default_factory=dict)
    description: str = ""
    missing: dict[str, str] = field(default_factory=dict)
    number_tracks: bool = False
    """Give actors short ids in order of appearance, and keep the log's as `log_id`."""

    def scene(self, source: str) -> Scene:
        """The scene without points, recentred on the ego's first position."""
        if not (np.diff(self.times_s) > 0).all():
            raise ValueError("the times do not rise from frame to frame")
        origin = self.world_from_ego[0, :3, 3]
        missing = dict(self.missing)
        shown = {name: rows for name in self.cameras if (rows := self._image_rows(name, missing)) is not None}
        cameras = {name: self.cameras[name] for name in shown}
        actors = self._actors(origin)
        lacking = {
            "images": not cameras and "The log has no camera images.",
            "lidar": not self.sweep_count and "The log has no LiDAR points.",
            "boxes": not actors and "The log has no boxes, so the scene is static and has no actors to edit.",
        }
        ego_from_world = np.linalg.inv(self.world_from_ego)
        return Scene(
            source=source,
            cameras={name: c.lens.pinhole(_float32(c.ego_from_camera)) for name, c in cameras.items()},
            times_s=_float32(self.times_s - self.times_s[0]),
            world_from_ego=_recentred(self.world_from_ego, origin),
            actors=actors,
            image=FileImages(
                {name: _checked_files(c, shown[name]) for name, c in cameras.items()},
                {name: c.lens for name, c in cameras.items() if c.lens.distorts},
                {name: [c.depths[row] for row in shown[name]] for name, c in cameras.items() if c.depths},
            ),
            map_lines=tuple(_float32(line - origin) for line in self.map_lines if len(line) > 1),
            map_areas={
                kind: tuple(_float32(area - origin) for area in areas if len(area) > 2)
                for kind, areas in self.map_areas.items()
            },
            description=self.description,
            ego_from_exposure={
                name: _float32(ego_from_world @ c.world_from_ego[shown[name]])
                for name, c in cameras.items()
                if c.world_from_ego is not None
            },
            missing={key: sentence for key, sentence in lacking.items() if sentence} | missing,
        )

    def _image_rows(self, name: str, missing: dict[str, str]) -> Array | None:
        times_s = self.cameras[name].times_s
        rows = nearest(times_s, self.times_s)
        if len(far := np.flatnonzero(np.abs(times_s[rows] - self.times_s) > MAX_IMAGE_OFFSET_S)):
            missing[f"camera {name}"] = f"Camera {name} is left out: it has no image near frame {far[0]}."
            return None
        if repeats := len(rows) - len(set(rows)):
            missing[f"camera {name}"] = f"Camera {name} repeats a neighbouring image in {repeats} of the frames."
        return rows

    def _actors(self, origin: Array) -> tuple[Actor, ...]:
        tracks: dict[str, dict[float, Label]] = defaultdict(dict)
        for label in self.labels:
            tracks[label.track][label.time_s] = label
        actors: list[Actor] = []
        for track in sorted(tracks, key=lambda t: (min(tracks[t]), t)) if self.number_tracks else tracks:
            times_s, _, categories, sizes, poses = zip(*(tracks[track][t] for t in sorted(tracks[track])), strict=True)
            if (present := _labelled(np.array(times_s), self.times_s)).any():
                world_from_box = _recentred(interpolate(np.array(times_s), np.array(poses), self.times_s), origin)
                actors.append(
                    Actor(
                        id=str(len(actors)) if self.number_tracks else track,
                        category=Counter(categories).most_common(1)[0][0],
                        size_m=_float32(np.median(sizes, axis=0)),
                        world_from_box=world_from_box,
                        course_rad=yaw_of(world_from_box),
                        present=torch.from_numpy(present),
                        log_id=track if self.number_tracks else None,
                    )
                )
        return tuple(actors)


def weather_in(text: str) -> str:
    """The time of day and the weather that a data set's own words name, as in `Night. Rain.`; empty for a fair day."""
    named = re.findall(r"[a-z]+", text.lower())
    return " ".join(f"{word.capitalize()}." for word in ("dusk", "night", "rain", "snow", "fog") if word in named)


def rigid(rotation: Rotation, translation: ArrayLike) -> Array:
    """[..., 4, 4]."""
    turn = rotation.as_matrix()
    matrix = np.zeros((*turn.shape[:-2], 4, 4))
    matrix[..., :3, :3], matrix[..., :3, 3], matrix[..., 3, 3] = turn, translation, 1
    return matrix


def from_quaternion(wxyz: ArrayLike, translation: ArrayLike) -> Array:
    return rigid(Rotation.from_quat(wxyz, scalar_first=True), translation)


def moved(a_from_b: Array, points_b: Array) -> Array:
    """Points [N, 3] in frame b, expressed in frame a, at their own precision."""
    matrix = a_from_b.astype(points_b.dtype)
    return points_b @ matrix[:3, :3].T + matrix[:3, 3]


def nearest(times: Array, wanted: Array) -> Array:
    """For each of `wanted`, the index of the nearest of the rising `times`."""
    return np.searchsorted(times[:-1] + np.diff(times) / 2, wanted)


def interpolate(times: Array, poses: Array, wanted: Array) -> Array:
    """Poses at other times, held still beyond the first and last."""
    if len(times) == 1:
        return poses.repeat(len(wanted), axis=0)
    rotation = Slerp(times, Rotation.from_matrix(poses[:, :3, :3]))(wanted.clip(times[0], times[-1]))
    return rigid(rotation, np.stack([np.interp(wanted, times, axis) for axis in poses[:, :3, 3].T], axis=1))


def numbered_files(folder: Path, suffixes: tuple[str, ...]) -> dict[int, Path]:
    """The files that are named by a number, in its order."""
    found: dict[int, Path] = {}
    for file in sorted(folder.glob("*")):
        if file.stem.isdecimal() and file.suffix.lower() in suffixes:
            found.setdefault(int(file.stem), file)
    return dict(sorted(found.items()))


def files_in(entries: Iterable[Path]) -> list[Path]:
    """These files, and what lies in these folders, without the hidden files that file browsers leave."""
    return [file for entry in entries for file in (entry, *entry.rglob("[!.]*"))]


def binary_points(path: Path, columns: int) -> Array:
    """x, y and z from a file of float32 rows."""
    with reading(path, RESTORE):
        size = path.stat().st_size
        if not size or size % (4 * columns):
            raise ValueError(f"its {size} bytes are not a whole sweep of {4 * columns}-byte points")
        return np.fromfile(path, "<f4").reshape(-1, columns)[:, :3]


def ranked(names: Iterable[str], first: Sequence[str]) -> list[str]:
    """`names`, led by those in `first`."""
    order = {name: place for place, name in enumerate(first)}
    return sorted(names, key=lambda name: (order.get(name, len(order)), name))


def _labelled(label_times_s: Array, times_s: Array) -> Array:
    gaps = np.diff(label_times_s, prepend=-np.inf, append=np.inf)[np.searchsorted(label_times_s, times_s)]
    return (gaps <= MAX_LABEL_GAP_S) | (np.abs(label_times_s[nearest(label_times_s, times_s)] - times_s) < SAME_TIME_S)


def _checked_files(camera: Recording, rows: Array) -> list[ImageFile]:
    files, width, height = [camera.files[row] for row in rows], camera.lens.width, camera.lens.height
    for file in files if isinstance(files[0], Path) else files[:1]:
        with opened_image(file) as image:
            if image.size != (width, height):
                raise UserError(
                    f"{file} is {image.width}x{image.height}, but its calibration describes {width}x{height}; "
                    "use the images at the size for which they were calibrated."
                )
    return files


def _recentred(world_from_body: Array, origin: Array) -> Tensor:
    return _float32(rigid(Rotation.identity(), -origin) @ world_from_body)


def _float32(values: Array) -> Tensor:
    if not (tensor := torch.tensor(values, dtype=torch.float32)).isfinite().all():
        raise ValueError("a pose, box or map line holds a value that is not a finite number")
    return tensor
