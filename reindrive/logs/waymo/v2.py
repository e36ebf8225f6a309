"""Waymo v2: a folder for each component, with a parquet file for each segment. Any of those files names the segment."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from reindrive.config.errors import UserError, reading
from reindrive.geometry.camera import Lens
from reindrive.logs.assembly import RESTORE, Array, Log, Sweeps
from reindrive.logs.waymo.range_images import TOP, Laser
from reindrive.logs.waymo.segment import Box, Segment, matrix
from reindrive.scene.scene import EmbeddedImage

SENSORS = ("lidar", "camera_image")
COMPONENTS = (
    *("vehicle_pose", *SENSORS, "lidar_pose", "lidar_calibration", "camera_calibration"),
    *("lidar_box", "lidar_camera_synced_box"),
)
INTRINSICS = tuple(f"intrinsic.{name}" for name in ("f_u", "f_v", "c_u", "c_v", "k1", "k2", "p1", "p2", "k3"))
RANGE_IMAGE = ("range_image_return1.values", "range_image_return1.shape")
STAMP, CAMERA, LASER, TRACK = "frame_timestamp_micros", "camera_name", "laser_name", "laser_object_id"


def logs_at(path: Path) -> list[Path]:
    """One path for each segment, whichever of its files or folders was named."""
    if path.suffix == ".parquet" and path.is_file():
        root, names = path.absolute().parents[1], {path.name}
    else:
        root, names = path, {file.name for part in COMPONENTS for file in (path / part).glob("[!.]*.parquet")}
        if not (root / "vehicle_pose").is_dir() and not (root / "camera_image").is_dir():
            return []  # other data sets have a lidar/ of parquet files too
    found = ([file for part in COMPONENTS if (file := root / part / name).is_file()] for name in sorted(names))
    return [parts[0] for parts in found if parts]


def has_sensors(path: Path) -> bool:
    return any(_file(path, component).is_file() for component in SENSORS)


def files(path: Path) -> list[Path]:
    return [_file(path, component) for component in COMPONENTS]


def read(path: Path) -> Log:
    segment = Segment()
    for stamp, pose in _rows(path, "vehicle_pose", STAMP, "world_from_vehicle.transform"):
        segment.world_from_ego[stamp] = matrix(pose)
    if (images := _file(path, "camera_image")).is_file():
        calibrations = _rows(path, "camera_calibration", CAMERA, "extrinsic.transform", "height", "width", *INTRINSICS)
        for camera, extrinsic, *intrinsics in calibrations:
            segment.calibrations[camera] = Lens(*intrinsics), matrix(extrinsic)
        for stamp, camera, jpeg, pose in _rows(
            path, "camera_image", STAMP, CAMERA, "image", "pose.transform", batch=16
        ):
            segment.images[camera][stamp] = EmbeddedImage(images, jpeg), matrix(pose)
    if _file(path, "lidar_box").is_file():
        _add_boxes(path, segment)
    if not _file(path, "lidar").is_file():
        return segment.log(0, lambda: iter(()))
    limits = ("beam_inclination.values", "beam_inclination.min", "beam_inclination.max")
    lasers = {
        name: Laser(matrix(extrinsic), beams or (), *ends)
        for name, extrinsic, beams, *ends in _rows(path, "lidar_calibration", LASER, "extrinsic.transform", *limits)
    }
    counts = Counter(stamp for (stamp,) in _rows(path, "lidar", STAMP))
    return segment.log(len(counts), lambda: _sweeps(path, segment, lasers, counts))


def _file(path: Path, component: str) -> Path:
    return path.parents[1] / component / path.name


def _batches(path: Path, component: str, names: tuple[str, ...], batch: int) -> Iterator[list[pa.Array]]:
    """Columns by their short names: the full ones begin with `key.` or `[SomeComponent].`."""
    file = _file(path, component)
    if not file.is_file():
        raise UserError(f"{file} is missing; download the {component} component of this segment too.")
    with (
        reading(file, RESTORE, pa.ArrowException),
        parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True) as table,
    ):
        full = {name.partition(".")[2]: name for name in table.schema_arrow.names}
        columns = [full[name] for name in names]
        for rows in table.iter_batches(batch, columns=columns, use_threads=False):
            yield [rows[column] for column in columns]


def _rows(path: Path, component: str, *names: str, batch: int = 4096) -> Iterator[tuple[Any, ...]]:
    for columns in _batches(path, component, names, batch):
        yield from zip(*(column.to_pylist() for column in columns), strict=True)


def _add_boxes(path: Path, segment: Segment) -> None:
    def vector(name: str) -> list[str]:
        return [f"{name}.{axis}" for axis in "xyz"]

    synced = {}
    if _file(path, "lidar_camera_synced_box").is_file():
        rows = _rows(path, "lidar_camera_synced_box", STAMP, TRACK, *vector("camera_synced_box.center"))
        synced = {(stamp, track): centre for stamp, track, *centre in rows if None not in centre}
    columns = (STAMP, TRACK, "type", "box.heading", *vector("box.center"), *vector("box.size"))
    for stamp, track, kind, heading, *values in _rows(path, "lidar_box", *columns):
        segment.boxes[stamp].append(Box(track, kind, values[:3], values[3:], heading, synced.get((stamp, track))))


def _range_images(path: Path, component: str) -> Iterator[tuple[int, int, Array | None]]:
    for (stamp,), (laser,), (values,), (shape,) in _batches(path, component, (STAMP, LASER, *RANGE_IMAGE), batch=1):
        image = values.values.to_numpy().reshape(shape.as_py()) if values.is_valid else None
        yield stamp.as_py(), laser.as_py(), image


def _sweeps(path: Path, segment: Segment, lasers: dict[int, Laser], counts: Counter[int]) -> Sweeps:
    """Join the two large files as they stream. Rows in another order only wait longer in memory."""
    pose_rows = _range_images(path, "lidar_pose")
    poses: dict[int, Array | None] = {}
    parts: dict[int, dict[int, Array]] = defaultdict(dict)
    with reading(_file(path, "lidar"), RESTORE):
        for stamp, laser, image in _range_images(path, "lidar"):
            parts[stamp][laser] = np.empty((0, 3), np.float32)
            if image is not None:
                while laser == TOP and stamp not in poses:
                    if (row := next(pose_rows, None)) is None:
                        raise UserError(f"{_file(path, 'lidar_pose')} has no pose for timestamp {stamp}. {RESTORE}")
                    poses[row[0]] = row[2]
                pixel_poses = poses.pop(stamp) if laser == TOP else None
                parts[stamp][laser] = lasers[laser].points(image, pixel_poses, segment.world_from_ego[stamp])
            if len(parts[stamp]) == counts[stamp]:
                yield stamp, np.concatenate([points for _, points in sorted(parts.pop(stamp).items())])
        if parts:
            raise ValueError(f"it repeats a row of timestamp {next(iter(parts))}")
