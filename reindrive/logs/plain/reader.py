"""A plain log. docs/logs.md describes its files."""

import difflib
from collections.abc import Container, Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from reindrive.config.errors import UserError, reading, unknown
from reindrive.config.tables import Row, read_table
from reindrive.geometry.camera import Lens
from reindrive.logs.assembly import (
    CATEGORIES,
    IMAGE_SUFFIXES,
    Array,
    Label,
    Log,
    Recording,
    binary_points,
    files_in,
    from_quaternion,
    numbered_files,
    rigid,
)
from reindrive.logs.plain.depth import with_depth_maps

ENTRIES = ("poses.csv", "cameras.csv", "boxes.csv", "lines.csv", "images", "lidar", "depth")
POSITION, QUATERNION, ANGLES = ("x", "y", "z"), ("qw", "qx", "qy", "qz"), ("roll_rad", "pitch_rad", "yaw_rad")
SIZE, DISTORTION = ("length", "width", "height"), ("k1", "k2", "p1", "p2", "k3")
MAX_FRAME_GAP_S = 10


def logs_at(path: Path) -> list[Path]:
    return [path] if {"poses.csv", "cameras.csv"} & {file.name.lower() for file in path.glob("*")} else []


def files(log: Path) -> list[Path]:
    return files_in(_entries(log).values())


def read(log: Path) -> Log:
    entry = _entries(log)
    poses = _poses(entry["poses.csv"])
    times_s, world_from_ego = (np.array(column) for column in zip(*poses.values(), strict=True))
    sweeps = numbered_files(entry["lidar"], (".npy", ".bin"))
    swept = {index: sweeps[frame] for index, frame in enumerate(poses) if frame in sweeps}
    if not swept and (stray := next(entry["lidar"].glob("[!.]*"), None)):
        raise UserError(f"{stray} is not a sweep of any frame in poses.csv; name sweeps FRAME.npy or FRAME.bin.")
    cameras = _cameras(entry["cameras.csv"], entry["images"], list(poses), times_s)
    cameras = with_depth_maps(cameras, entry["depth"], list(poses))
    unlisted = sorted(folder.name for folder in entry["images"].glob("[!.]*/") if folder.name.lower() not in cameras)
    return Log(
        times_s=times_s,
        world_from_ego=world_from_ego,
        cameras=cameras,
        labels=list(_labels(entry["boxes.csv"], poses)) if entry["boxes.csv"].exists() else [],
        sweep_count=len(swept),
        sweeps=lambda: ((frame, _sweep(path)) for frame, path in swept.items()),
        map_lines=_lines(entry["lines.csv"]) if entry["lines.csv"].exists() else [],
        missing={f"camera {name}": f"Camera {name} is left out: it has no row in cameras.csv." for name in unlisted},
    )


def _entries(log: Path) -> dict[str, Path]:
    """In any letter case. A misspelt boxes.csv would otherwise give a static scene."""
    found = {path.name.lower(): path for path in log.iterdir()}
    absent = {name.partition(".")[0]: name for name in ENTRIES if name not in found}
    for name in sorted(found.keys() - ENTRIES):
        if close := difflib.get_close_matches(name.partition(".")[0], absent, cutoff=0.75):
            raise UserError(
                f"{log}: unknown file '{found[name].name}'. Did you mean '{absent[close[0]]}'? "
                "Save it as that, or move it out of the log."
            )
    return {name: found.get(name, log / name) for name in ENTRIES}


def _position(row: Row) -> list[float]:
    return [row.number(axis) for axis in POSITION]


def _pose(row: Row) -> Array:
    by_angles, by_quaternion = (any(map(row.cells.get, columns)) for columns in (ANGLES, QUATERNION))
    if by_angles == by_quaternion:
        raise row.error(
            "give the rotation one way: as qw, qx, qy and qz, or as yaw_rad with any pitch_rad and roll_rad."
        )
    if by_quaternion:
        quaternion = [row.number(column) for column in QUATERNION]
        if abs(np.linalg.norm(quaternion) - 1) > 0.02:
            raise row.error(f"the quaternion has length {np.linalg.norm(quaternion):.3g}, where a rotation's is 1.")
        return from_quaternion(quaternion, _position(row))
    angles = [row.number("roll_rad", 0), row.number("pitch_rad", 0), row.number("yaw_rad")]
    if abs(largest := max(angles, key=abs)) > 4 * np.pi:
        raise row.error(f"an angle of {largest:g} looks like degrees; give radians, within two turns.")
    return rigid(Rotation.from_euler("xyz", angles), _position(row))


def _once(row: Row, key: object, seen: Container[object], what: str) -> None:
    if key in seen:
        raise row.error(f"{what} is on an earlier line too; keep one.")


def _poses(path: Path) -> dict[int, tuple[float, Array]]:
    """The time and world_from_ego of each frame, in order."""
    rows: dict[int, Row] = {}
    for row in read_table(path, ("frame", "time_s", *POSITION), (*QUATERNION, *ANGLES)):
        _once(row, frame := row.whole("frame"), rows, f"frame {frame}")
        rows[frame] = row
    if not rows:
        raise UserError(f"{path} has no rows; add one for each frame.")
    rows = dict(sorted(rows.items()))
    for before, row in pairwise(rows.values()):
        if not 0 < (step := row.number("time_s") - before.number("time_s")) <= MAX_FRAME_GAP_S:
            raise row.error(
                f"time_s is {step:g} after the frame before; give seconds, rising by at most {MAX_FRAME_GAP_S} a frame."
            )
    return {frame: (row.number("time_s"), _pose(row)) for frame, row in rows.items()}


def _cameras(path: Path, images: Path, frames: list[int], times_s: Array) -> dict[str, Recording]:
    folders = {folder.name.lower(): folder for folder in images.glob("[!.]*/")}
    if not images.exists():
        return {}
    cameras: dict[str, Recording] = {}
    required = ("name", "width", "height", "fx", "fy", "cx", "cy", *POSITION)
    # A distortion term that was passed over would bend every image, so no other column is allowed.
    for row in read_table(path, required, (*QUATERNION, *ANGLES, *DISTORTION), rigour="strict"):
        _once(row, name := row.name("name").lower(), cameras, f"camera '{name}'")
        if name not in folders:
            hint = unknown("camera", name, folders) if folders else f"camera '{name}' has no images."
            raise row.error(f"{hint} Each camera is a folder in {images}.")
        found = numbered_files(folders[name], IMAGE_SUFFIXES)
        if lacking := [frame for frame in frames if frame not in found]:
            raise UserError(f"{folders[name]} has no image for frame {lacking[0]}; add {lacking[0]}.jpg or .png.")
        cameras[name] = Recording(_lens(row), _mounting(row), [found[frame] for frame in frames], times_s)
    return cameras


def _lens(row: Row) -> Lens:
    # OpenCV, which most rigs are calibrated with, puts a pixel's centre at whole coordinates.
    centre = row.number("cx") + 0.5, row.number("cy") + 0.5
    distortion = (row.number(column, 0) for column in DISTORTION)
    with reading(row.place, "Check this camera's calibration."):
        lens = Lens(
            row.whole("height"), row.whole("width"), row.positive("fx"), row.positive("fy"), *centre, *distortion
        )
        lens.pinhole(torch.eye(4))
    return lens


def _mounting(row: Row) -> Array:
    ego_from_camera = _pose(row)
    if ego_from_camera[2, 2] > 0.9:
        raise row.error(
            "this camera looks straight up. Its axes are x right, y down and z forward, "
            "so one that faces ahead has qw, qx, qy, qz = 0.5, -0.5, 0.5, -0.5."
        )
    return ego_from_camera


def _labels(path: Path, poses: dict[int, tuple[float, Array]]) -> Iterator[Label]:
    seen: set[tuple[int, str]] = set()
    for row in read_table(path, ("frame", "id", "category", *SIZE, *POSITION), (*QUATERNION, *ANGLES)):
        frame, track = row.whole("frame"), row.name("id")
        if frame not in poses:
            raise row.error(f"frame {frame} is not in poses.csv; add its pose, or remove this row.")
        if track.lower() in ("ego", "nearest", "lead"):
            raise row.error(f"scenarios give '{track}' a meaning of its own; choose another id.")
        _once(row, (frame, track), seen, f"actor '{track}' at frame {frame}")
        seen.add((frame, track))
        time_s, world_from_ego = poses[frame]
        size = [row.positive(side) for side in SIZE]
        yield Label(time_s, track, row.word("category", CATEGORIES), size, world_from_ego @ _pose(row))


def _lines(path: Path) -> list[Array]:
    lines: dict[str, list[list[float]]] = {}
    for row in read_table(path, ("line", *POSITION)):
        lines.setdefault(row.name("line"), []).append(_position(row))
    return [np.array(line) for line in lines.values()]


def _sweep(path: Path) -> Array:
    if path.suffix.lower() == ".bin":
        return binary_points(path, 4)
    with reading(path, "Save each sweep with numpy.save, as floats [N, 3] in metres.", EOFError):
        points = np.load(path)
        if not isinstance(points, np.ndarray) or points.ndim != 2 or points.dtype.kind != "f":
            raise ValueError("it is not a table of floats")
        if points.shape[1] < 3 or (len(points) in (3, 4) and points.shape[1] > 16):
            raise ValueError(f"its shape is {list(points.shape)}")
    return points[:, :3]
