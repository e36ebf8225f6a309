"""KITTI raw drives, in the synced and rectified form. The ego frame is the IMU's."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from scipy.spatial.transform import Rotation

from reindrive.config.errors import UserError, reading
from reindrive.geometry.camera import Lens
from reindrive.logs.assembly import (
    IMAGE_SUFFIXES,
    RESTORE,
    Array,
    Label,
    Log,
    Recording,
    binary_points,
    files_in,
    moved,
    numbered_files,
    rigid,
)

COLOUR_CAMERAS = ("image_02", "image_03")
EARTH_RADIUS_M = 6378137.0
CATEGORIES = {"person (sitting)": "pedestrian", "person_sitting": "pedestrian"}


def logs_at(path: Path) -> list[Path]:
    return [path] if (path / "oxts").is_dir() or (path / "velodyne_points").is_dir() else []


def files(drive: Path) -> list[Path]:
    parts = files_in(drive / name for name in (*COLOUR_CAMERAS, "velodyne_points", "oxts", "tracklet_labels.xml"))
    return [*parts, *drive.glob("calib_*.txt"), *drive.resolve().parent.glob("calib_*.txt")]


def read(drive: Path) -> Log:
    images, frames = _images(drive)
    sweeps = _numbered(drive / "velodyne_points" / "data", (".bin",))
    # Some published drives skip a few sweeps, which costs nothing, so only a cut-off end is an error.
    if max(sweeps) < frames[-1]:
        raise UserError(
            f"{drive / 'velodyne_points'} ends at frame {max(sweeps)}, the images at {frames[-1]}. {RESTORE}"
        )
    swept = [frame for frame in frames if frame in sweeps]
    ego_from_lidar = np.linalg.inv(_rigid(drive, "calib_imu_to_velo.txt"))
    world_from_ego = _ego_poses(drive, frames)
    times_s = _times(drive / next(iter(images)) / "timestamps.txt", frames)
    return Log(
        times_s=times_s,
        world_from_ego=world_from_ego,
        cameras={name: Recording(*_camera(drive, name, ego_from_lidar), images[name], times_s) for name in images},
        labels=list(_tracklets(drive / "tracklet_labels.xml", frames, times_s, world_from_ego @ ego_from_lidar)),
        sweep_count=len(swept),
        sweeps=lambda: ((f - frames[0], moved(ego_from_lidar, binary_points(sweeps[f], 4))) for f in swept),
    )


def _images(drive: Path) -> tuple[dict[str, list[Path]], range]:
    """Each colour camera's image files, and the frames that they cover."""
    names = [name for name in COLOUR_CAMERAS if (drive / name).is_dir()] or [COLOUR_CAMERAS[0]]
    images = {name: _numbered(drive / name / "data", IMAGE_SUFFIXES) for name in names}
    frames = range(min(images[names[0]]), max(images[names[0]]) + 1)
    for name in names:
        if (missing := next((frame for frame in frames if frame not in images[name]), None)) is not None:
            raise UserError(f"{drive / name / 'data'} has no image for frame {missing}. {RESTORE}")
    return {name: [images[name][frame] for frame in frames] for name in names}, frames


def _numbered(folder: Path, suffixes: tuple[str, ...]) -> dict[int, Path]:
    if not (found := numbered_files(folder, suffixes)):
        raise UserError(f"{folder} is missing or has no {' or '.join(suffixes)} files. {RESTORE}")
    return found


def _calibration(drive: Path, file: str, key: str, *shape: int) -> Array:
    path = drive / file if (drive / file).is_file() else drive.resolve().parent / file
    with reading(path, "Unpack the day's calibration archive beside the drive's folder."):
        lines = (line.partition(":") for line in path.read_text("utf-8-sig").splitlines())
        values = {name.strip(): text for name, _, text in lines}[key]
        return np.array(values.split(), np.float64).reshape(shape)


def _rigid(drive: Path, file: str) -> Array:
    return rigid(Rotation.from_matrix(_calibration(drive, file, "R", 3, 3)), _calibration(drive, file, "T", 3))


def _camera(drive: Path, name: str, ego_from_lidar: Array) -> tuple[Lens, Array]:
    file, number = "calib_cam_to_cam.txt", name.removeprefix("image_")
    projection = _calibration(drive, file, f"P_rect_{number}", 3, 4)
    width, height = _calibration(drive, file, f"S_rect_{number}", 2).astype(int).tolist()
    # The projection's last column holds this camera's offset from the rectified camera 0.
    offset = np.linalg.solve(projection[:, :3], projection[:, 3])
    rectifying = rigid(Rotation.from_matrix(_calibration(drive, file, "R_rect_00", 3, 3)), offset)
    camera_from_lidar = rectifying @ _rigid(drive, "calib_velo_to_cam.txt")
    (fx, _, cx, _), (_, fy, cy, _), _ = projection.tolist()
    # KITTI puts a pixel's centre at whole coordinates.
    return Lens(height, width, fx, fy, cx + 0.5, cy + 0.5), ego_from_lidar @ np.linalg.inv(camera_from_lidar)


def _times(path: Path, frames: range) -> Array:
    with reading(path, RESTORE):
        stamps = np.array([line.strip() for line in path.read_text("utf-8-sig").strip().splitlines()], "datetime64[ns]")
        seconds = (stamps[frames] - stamps[frames[0]]) / np.timedelta64(1, "s")
        if not (np.diff(seconds) > 0).all():
            raise ValueError("the times do not rise from line to line")
    return seconds


def _ego_poses(drive: Path, frames: range) -> Array:
    rows = []
    for frame in frames:
        path = drive / "oxts" / "data" / f"{frame:010d}.txt"
        with reading(path, RESTORE):
            values = np.array(path.read_text("utf-8-sig").split(), np.float64)
            if len(values) != 30 or not np.isfinite(values[:6]).all():
                raise ValueError(f"it has {len(values)} values, where a pose has 30 numbers")
            rows.append(values[:6])
    latitude, longitude, altitude, *angles = np.array(rows).T
    latitude, longitude = np.radians(latitude), np.radians(longitude)
    scale = EARTH_RADIUS_M * np.cos(latitude[0])
    position = np.stack([scale * longitude, scale * np.log(np.tan(np.pi / 4 + latitude / 2)), altitude], axis=1)
    return rigid(Rotation.from_euler("xyz", np.stack(angles, axis=1)), position)


def _tracklets(path: Path, frames: range, times_s: Array, world_from_lidar: Array) -> Iterator[Label]:
    if not path.is_file():
        return
    with reading(path, RESTORE, ElementTree.ParseError):
        for number, item in enumerate(ElementTree.parse(path).iterfind("tracklets/item")):
            size = [float(item.findtext(key, "")) for key in "lwh"]
            category = item.findtext("objectType", "misc").strip().lower()
            # A tracklet's origin is the centre of its box's floor.
            floor_from_box = rigid(Rotation.identity(), [0, 0, size[2] / 2])
            for frame, row in enumerate(item.iterfind("poses/item"), int(item.findtext("first_frame", "")) - frames[0]):
                if 0 <= frame < len(frames):
                    values = [float(row.findtext(key, "")) for key in ("rx", "ry", "rz", "tx", "ty", "tz")]
                    lidar_from_floor = rigid(Rotation.from_euler("xyz", values[:3]), values[3:])
                    world_from_box = world_from_lidar[frame] @ lidar_from_floor @ floor_from_box
                    yield Label(times_s[frame], str(number), CATEGORIES.get(category, category), size, world_from_box)
