"""Argoverse 2 sensor logs. A frame is a sweep. Images come undistorted, and sweeps compensated for the ego's motion."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import feather

from reindrive.config.errors import UserError, reading
from reindrive.geometry.camera import Lens
from reindrive.logs.assembly import (
    IMAGE_SUFFIXES,
    RESTORE,
    Array,
    Label,
    Log,
    Recording,
    files_in,
    from_quaternion,
    interpolate,
    numbered_files,
    ranked,
)

POSES = "city_SE3_egovehicle.feather"
POSE = ("qw", "qx", "qy", "qz", "tx_m", "ty_m", "tz_m")
FRONT = ("ring_front_center", "ring_front_left", "ring_front_right")
HALF_A_SWEEP_NS = 50_000_000
KINDS = {
    "car": "regular_vehicle",
    "truck": "large_vehicle box_truck truck truck_cab vehicular_trailer",
    "bus": "bus school_bus articulated_bus",
    "tram": "railed_vehicle",
    "pedestrian": "pedestrian official_signaler",
    "cyclist": "bicyclist motorcyclist wheeled_rider",
    "animal": "dog",
    "sign": "stop_sign mobile_pedestrian_crossing_sign",
    "cone": "construction_cone",
}
CATEGORIES = {name: category for category, names in KINDS.items() for name in names.split()}


def logs_at(path: Path) -> list[Path]:
    return [path] if (path / POSES).is_file() or (path / "calibration/egovehicle_SE3_sensor.feather").is_file() else []


def files(log: Path) -> list[Path]:
    return files_in(log / name for name in (POSES, "annotations.feather", "calibration", "sensors", "map"))


def read(log: Path) -> Log:
    stamps, *pose = _columns(log / POSES, "timestamp_ns", *POSE)
    stamps, rows = np.unique(stamps, return_index=True)
    route = _Route(log / POSES, stamps, _poses(pose)[rows])
    sweeps = numbered_files(log / "sensors/lidar", (".feather",))
    # The stereo pair is grey, and would drain the colour from the points.
    folders = {f.name: numbered_files(f, IMAGE_SUFFIXES) for f in (log / "sensors/cameras").glob("ring_*")}
    images = {name: folders[name] for name in ranked(folders, FRONT) if folders[name]}
    front = list(next(iter(images.values()), ()))
    # The LiDAR starts a little before the cameras, and stops after them.
    frames = [t for t in sweeps if not front or front[0] - HALF_A_SWEEP_NS <= t <= front[-1] + HALF_A_SWEEP_NS]
    if not (frames := frames if sweeps else front):
        raise UserError(f"{log / 'sensors'} has no sweeps and images of the same moments. {RESTORE}")
    labels = list(_labels(log / "annotations.feather", route))
    missing = {}
    if (labelled := len({label.time_s for label in labels})) > len(frames) + 5:
        missing["frames"] = f"Boxes cover {labelled} sweeps, but the sensor files only {len(frames)}."
    return Log(
        times_s=route.seconds(frames),
        world_from_ego=route.at(frames),
        cameras={name: _recording(log, name, images[name], route) for name in images},
        labels=labels,
        sweep_count=len(frames) if sweeps else 0,
        sweeps=lambda: ((frame, _sweep(sweeps[stamp])) for frame, stamp in enumerate(frames) if sweeps),
        map_lines=[line for path in sorted(log.glob("map/log_map_archive_*.json")) for line in _painted_lines(path)],
        map_areas=_areas(log),
        missing=missing,
        number_tracks=True,
    )


class _Route:
    """The ego's poses, at about 170 Hz."""

    def __init__(self, path: Path, stamps_ns: Array, world_from_ego: Array) -> None:
        self.path, self.stamps_ns, self.world_from_ego = path, stamps_ns, world_from_ego

    def seconds(self, stamps_ns: Array | list[int]) -> Array:
        return (np.asarray(stamps_ns) - self.stamps_ns[0]) / 1e9

    def at(self, stamps_ns: Array | list[int]) -> Array:
        if max(self.stamps_ns[0] - min(stamps_ns), max(stamps_ns) - self.stamps_ns[-1]) > HALF_A_SWEEP_NS:
            raise UserError(f"{self.path} does not cover the times of the sensors and boxes. {RESTORE}")
        return interpolate(self.seconds(self.stamps_ns), self.world_from_ego, self.seconds(stamps_ns))


def _columns(path: Path, *names: str) -> list[Array]:
    with reading(path, RESTORE, pa.ArrowException):
        table = feather.read_table(path, list(names), use_threads=False)
        return [table[name].to_numpy() for name in names]


def _poses(columns: list[Array]) -> Array:
    return from_quaternion(np.stack(columns[:4], axis=-1), np.stack(columns[4:], axis=-1))


def _sweep(path: Path) -> Array:
    return np.stack(_columns(path, "x", "y", "z"), axis=1, dtype=np.float32)


def _calibration(path: Path, sensor: str, *names: str) -> list[Array]:
    sensors, *columns = _columns(path, "sensor_name", *names)
    if sensor not in sensors:
        raise UserError(f"{path} has no row for {sensor}. {RESTORE}")
    return [column[list(sensors).index(sensor)] for column in columns]


def _recording(log: Path, name: str, images: dict[int, Path], route: _Route) -> Recording:
    keys = ("height_px", "width_px", "fx_px", "fy_px", "cx_px", "cy_px")
    height, width, fx, fy, cx, cy = (
        v.item() for v in _calibration(log / "calibration/intrinsics.feather", name, *keys)
    )
    return Recording(
        lens=Lens(height, width, fx, fy, cx + 0.5, cy + 0.5),
        ego_from_camera=_poses(_calibration(log / "calibration/egovehicle_SE3_sensor.feather", name, *POSE)),
        files=list(images.values()),
        times_s=route.seconds(list(images)),
        world_from_ego=route.at(list(images)),
    )


def _labels(path: Path, route: _Route) -> Iterator[Label]:
    if not path.is_file():
        return
    keys = ("timestamp_ns", "track_uuid", "category", "length_m", "width_m", "height_m")
    stamps, tracks, kinds, *numbers = _columns(path, *keys, *POSE)
    if len(stamps):
        categories = [CATEGORIES.get(kind.lower(), kind.lower()) for kind in kinds]
        poses = route.at(stamps) @ _poses(numbers[3:])
        yield from map(Label, route.seconds(stamps), tracks, categories, np.stack(numbers[:3], axis=1), poses)


def _painted_lines(path: Path) -> list[Array]:
    """Neighbouring lanes each list the line between them, in either direction."""
    lines = {}
    with reading(path, RESTORE):
        for lane in json.loads(path.read_bytes())["lane_segments"].values():
            for side in ("left", "right"):
                if lane[f"{side}_lane_mark_type"] != "NONE":
                    line = tuple((point["x"], point["y"], point["z"]) for point in lane[f"{side}_lane_boundary"])
                    lines[min(line, line[::-1])] = np.array(line)
    return list(lines.values())


def _areas(log: Path) -> dict[str, list[Array]]:
    outlines: dict[str, list[list[dict[str, float]]]] = {"road": [], "crossing": []}
    for path in sorted(log.glob("map/log_map_archive_*.json")):
        with reading(path, RESTORE):
            layers = json.loads(path.read_bytes())
            outlines["road"] += [area["area_boundary"] for area in layers.get("drivable_areas", {}).values()]
            # A crossing is two edges that run the same way.
            outlines["crossing"] += [
                c["edge1"] + c["edge2"][::-1] for c in layers.get("pedestrian_crossings", {}).values()
            ]
    return {
        kind: [np.array([(p["x"], p["y"], p["z"]) for p in own]) for own in found] for kind, found in outlines.items()
    }
