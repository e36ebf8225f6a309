"""KITTI raw drives, in the synced and rectified form. The ego frame is the IMU's."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import torch
from PIL import Image
from scipy.spatial.transform import Rotation
from torch import Tensor

from reindrive.config.console import progress, say
from reindrive.config.errors import UserError, reading
from reindrive.geometry import Camera, invert, pose, transform, yaw_of
from reindrive.logs.fusion import fuse
from reindrive.scene import Actor, FileImages, Scene

COLOUR_CAMERAS = ("image_02", "image_03")
EARTH_RADIUS_M = 6378137.0
CATEGORIES = {"person (sitting)": "pedestrian", "person_sitting": "pedestrian"}
RESTORE = "The log is incomplete; copy or download it again."


def is_kitti_drive(folder: Path) -> bool:
    return (folder / "oxts").is_dir() or (folder / "velodyne_points").is_dir()


def drive_images(drive: Path) -> tuple[dict[str, dict[int, Path]], range]:
    """Each colour camera's image files by frame number, and the frames that they cover."""
    names = [name for name in COLOUR_CAMERAS if (drive / name).is_dir()] or [COLOUR_CAMERAS[0]]
    images = {name: _numbered(drive / name / "data", (".png", ".jpg", ".jpeg")) for name in names}
    frames = range(min(images[names[0]]), max(images[names[0]]) + 1)
    for name in names:
        if missing := [frame for frame in frames if frame not in images[name]]:
            raise UserError(f"{drive / name / 'data'} has no image for frame {missing[0]}. {RESTORE}")
    return images, frames


def read_kitti(drive: Path) -> Scene:
    drive = drive.absolute()
    images, frames = drive_images(drive)
    names = list(images)
    sweeps = _numbered(drive / "velodyne_points" / "data", (".bin",))
    # Some published drives skip a few sweeps, which costs nothing, so only a cut-off end is an error.
    if max(sweeps) < frames[-1]:
        raise UserError(
            f"{drive / 'velodyne_points'} ends at frame {max(sweeps)}, the images at {frames[-1]}. {RESTORE}"
        )
    ego_from_lidar = invert(_rigid(drive, "calib_imu_to_velo.txt"))
    world_from_ego = _ego_poses(drive, frames)
    scene = Scene(
        source=drive.resolve().name,
        cameras={name: _camera(drive, name, images[name][frames[0]], ego_from_lidar) for name in names},
        times_s=_times(drive / names[0] / "timestamps.txt", frames),
        world_from_ego=world_from_ego,
        actors=_tracklets(drive / "tracklet_labels.xml", frames, world_from_ego @ ego_from_lidar),
        image=FileImages({name: [images[name][frame] for frame in frames] for name in names}),
    )
    for name, camera in scene.cameras.items():
        for frame in frames:
            if _image_size(images[name][frame]) != (camera.width, camera.height):
                raise UserError(f"{images[name][frame]} differs in size from the first image. {RESTORE}")
    swept = [frame for frame in frames if frame in sweeps]
    if not swept:
        raise UserError(f"{drive / 'velodyne_points'} has no sweep for frames {frames[0]} to {frames[-1]}. {RESTORE}")
    return fuse(
        scene, ((f - frames[0], transform(ego_from_lidar, _sweep(sweeps[f]))) for f in progress(swept, "Sweeps"))
    )


def _numbered(folder: Path, suffixes: tuple[str, ...]) -> dict[int, Path]:
    files = sorted(folder.glob("*"))
    found = {int(file.stem): file for file in files if file.stem.isdecimal() and file.suffix.lower() in suffixes}
    if not found:
        raise UserError(f"{folder} is missing or has no {' or '.join(suffixes)} files. {RESTORE}")
    return found


def _calibration(drive: Path, file: str, key: str, *shape: int) -> Tensor:
    path = drive / file if (drive / file).is_file() else drive.resolve().parent / file
    with reading(path, "Unpack the day's calibration archive beside the drive's folder."):
        lines = (line.partition(":") for line in path.read_text("utf-8-sig").splitlines())
        values = {name.strip(): text for name, _, text in lines}[key]
        return torch.from_numpy(np.array(values.split(), np.float32).reshape(shape))


def _rigid(drive: Path, file: str) -> Tensor:
    return pose(_calibration(drive, file, "R", 3, 3), _calibration(drive, file, "T", 3))


def _camera(drive: Path, name: str, first_image: Path, ego_from_lidar: Tensor) -> Camera:
    file, number = "calib_cam_to_cam.txt", name.removeprefix("image_")
    projection = _calibration(drive, file, f"P_rect_{number}", 3, 4)
    width, height = _calibration(drive, file, f"S_rect_{number}", 2).int().tolist()
    if (size := _image_size(first_image)) != (width, height):
        raise UserError(
            f"{first_image} is {size[0]}x{size[1]}, but {file} describes {width}x{height}; "
            "use the synced and rectified drive, with its images at their published size."
        )
    # The projection's last column holds this camera's offset from the rectified camera 0.
    offset = torch.linalg.solve(projection[:, :3], projection[:, 3])
    camera_from_lidar = pose(_calibration(drive, file, "R_rect_00", 3, 3), offset) @ _rigid(
        drive, "calib_velo_to_cam.txt"
    )
    (fx, _, cx, _), (_, fy, cy, _), _ = projection.tolist()
    # KITTI puts a pixel's centre at whole coordinates.
    return Camera(height, width, fx, fy, cx + 0.5, cy + 0.5, ego_from_lidar @ invert(camera_from_lidar))


def _image_size(path: Path) -> tuple[int, int]:
    with reading(path, RESTORE), Image.open(path) as image:
        return image.size


def _times(path: Path, frames: range) -> Tensor:
    with reading(path, RESTORE):
        stamps = np.array([line.strip() for line in path.read_text("utf-8-sig").strip().splitlines()], "datetime64[ns]")
        seconds = (stamps[frames] - stamps[frames[0]]) / np.timedelta64(1, "s")
        if not (np.diff(seconds) > 0).all():
            raise ValueError("the times do not rise from line to line")
    return torch.from_numpy(seconds).float()


def _ego_poses(drive: Path, frames: range) -> Tensor:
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
    # Mercator coordinates run to millions of metres, where float32 resolves half a metre: recentre first.
    return _poses(np.stack(angles, axis=1), position - position[0])


def _poses(roll_pitch_yaw: np.ndarray, position: np.ndarray) -> Tensor:
    rotation = Rotation.from_euler("xyz", roll_pitch_yaw).as_matrix()
    return pose(torch.from_numpy(rotation), torch.from_numpy(position)).float()


def _sweep(path: Path) -> Tensor:
    with reading(path, RESTORE):
        size = path.stat().st_size
        if not size or size % 16:
            raise ValueError(f"its {size} bytes are not a whole sweep of 16-byte points")
        points = torch.from_numpy(np.fromfile(path, "<f4").reshape(-1, 4)[:, :3])
    return points[points.isfinite().all(1)]


def _tracklets(path: Path, frames: range, world_from_lidar: Tensor) -> tuple[Actor, ...]:
    if not path.is_file():
        say(f"{path} is missing, so the scene is static and has no actors to edit.")
        return ()
    actors = []
    with reading(path, RESTORE, ElementTree.ParseError):
        for number, item in enumerate(ElementTree.parse(path).iterfind("tracklets/item")):
            size = torch.tensor([float(item.findtext(key, "")) for key in "lwh"])
            keys = ("rx", "ry", "rz", "tx", "ty", "tz")
            rows = np.array([[float(row.findtext(key, "")) for key in keys] for row in item.iterfind("poses/item")])
            row_of_frame = torch.tensor(frames) - int(item.findtext("first_frame", ""))
            present = (row_of_frame >= 0) & (row_of_frame < len(rows))
            if present.any():
                # A tracklet's origin is the centre of its box's floor.
                floor_from_box = pose(torch.eye(3), size * torch.tensor([0, 0, 0.5]))
                lidar_from_floor = _poses(rows[:, :3], rows[:, 3:])[row_of_frame.clamp(0, len(rows) - 1)]
                poses = world_from_lidar @ lidar_from_floor @ floor_from_box
                category = item.findtext("objectType", "misc").strip().lower()
                actors.append(
                    Actor(str(number), CATEGORIES.get(category, category), size, poses, yaw_of(poses), present)
                )
    return tuple(actors)
