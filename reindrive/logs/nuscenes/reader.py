"""One nuScenes scene, named `ROOT/scene-0061`. A frame is a sweep during which the front camera fired: 12 a second."""

import json
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from reindrive.config.errors import UserError, reading, unknown
from reindrive.geometry.camera import Lens
from reindrive.logs.assembly import (
    RESTORE,
    Array,
    Label,
    Log,
    Recording,
    binary_points,
    from_quaternion,
    moved,
    nearest,
    ranked,
    weather_in,
)
from reindrive.logs.nuscenes.tables import Capture, SceneTables, scene_names, scene_tables

FRONT = ("CAM_FRONT", "CAM_FRONT_LEFT", "CAM_FRONT_RIGHT")
EGO_LOW_M, EGO_HIGH_M = (-1.0, -1.0), (3.6, 1.0)
"""The recording car from above. The LiDAR sees its roof and bonnet, which would pave the whole route."""
SAME_SWEEP_S = 0.03
MAP_REACH_M = 150


def logs_at(path: Path) -> list[Path]:
    """`path` is the data set's root or its folder of tables, or either followed by a scene's name."""
    if path.exists():
        return [folder / name for folder in _table_folders(path) for name in scene_names(folder)]
    if not (logs := logs_at(path.parent) if path.parent.exists() else []):
        return []
    if not (named := [log for log in logs if log.name == path.name]):
        raise UserError(f"{path.parent}: {unknown('nuScenes scene', path.name, [log.name for log in logs])}")
    return named


def files(path: Path) -> list[Path]:
    root, tables = path.parents[1], scene_tables(path.parent, path.name)
    captured = [root / capture.file for captures in tables.captures.values() for capture in captures]
    return [*path.parent.glob("*.json"), *captured, _map_file(root, tables)]


def read(path: Path) -> Log:
    root, tables = path.parents[1], scene_tables(path.parent, path.name)
    listed = {sensor: sorted(captures, key=lambda c: c.stamp_us) for sensor, captures in tables.captures.items()}
    found = {sensor: here for sensor in listed if (here := [c for c in listed[sensor] if (root / c.file).is_file()])}
    lidars = ranked((channel for modality, channel in found if modality == "lidar"), ["LIDAR_TOP"])
    sweeps = found["lidar", lidars[0]] if lidars else []
    names = ranked((channel for modality, channel in found if modality == "camera"), FRONT)
    cameras = {name: _recording(root, found["camera", name], sweeps) for name in names}
    if sweeps and names:
        times_s, image_times_s = _seconds(sweeps), cameras[names[0]].times_s
        rows = nearest(times_s, image_times_s)
        sweeps = [sweeps[row] for row in np.unique(rows[np.abs(times_s[rows] - image_times_s) < SAME_SWEEP_S])]
    if not (frames := sweeps or (found["camera", names[0]] if names else [])):
        raise UserError(f"none of the images and sweeps of {path.name} is in {root}; unpack their archives there.")
    world_from_ego = _ego_poses(frames)
    lines, areas = _map(_map_file(root, tables), world_from_ego)
    return Log(
        times_s=_seconds(frames),
        world_from_ego=world_from_ego,
        cameras=cameras,
        labels=[
            Label(stamp / 1e6, track, category, (length, width, height), from_quaternion(*pose))
            for stamp, track, category, (width, length, height), pose in tables.annotations
        ],
        sweep_count=len(sweeps),
        sweeps=lambda: ((frame, _sweep(root, capture)) for frame, capture in enumerate(sweeps)),
        map_lines=lines,
        map_areas=areas,
        description=weather_in(tables.description),
        missing=_missing(tables, sum(map(len, found.values()))),
        number_tracks=True,
    )


def _table_folders(path: Path) -> list[Path]:
    return [file.parent for pattern in ("", "[!.]*/") for file in sorted(path.glob(f"{pattern}sample_data.json"))]


def _seconds(captures: list[Capture]) -> Array:
    return np.array([capture.stamp_us for capture in captures]) / 1e6


def _ego_poses(captures: list[Capture]) -> Array:
    return from_quaternion(*zip(*(capture.world_from_ego for capture in captures), strict=True))


def _recording(root: Path, images: list[Capture], sweeps: list[Capture]) -> Recording:
    # A camera fires as the beam passes it, and a sweep is stamped when it ends. The keyframes show by how much.
    ends = {sweep.keyframe: sweep.stamp_us for sweep in sweeps if sweep.keyframe}
    leads_us = [ends[image.keyframe] - image.stamp_us for image in images if image.keyframe in ends]
    first = images[0]
    (fx, _, cx), (_, fy, cy), _ = first.intrinsics
    return Recording(
        lens=Lens(first.height, first.width, fx, fy, cx + 0.5, cy + 0.5),
        ego_from_camera=from_quaternion(*first.ego_from_sensor),
        files=[root / image.file for image in images],
        times_s=_seconds(images) + np.median(leads_us or [0]) / 1e6,
        world_from_ego=_ego_poses(images),
    )


def _sweep(root: Path, capture: Capture) -> Array:
    points = moved(from_quaternion(*capture.ego_from_sensor), binary_points(root / capture.file, 5))
    return points[((points[:, :2] < EGO_LOW_M) | (points[:, :2] > EGO_HIGH_M)).any(1)]


def _missing(tables: SceneTables, found: int) -> dict[str, str]:
    missing = {}
    if tables.dangling:
        columns = ", ".join(f"{count} in {column}" for column, count in sorted(tables.dangling.items()))
        missing["references"] = f"The tables have dangling references: {columns}."
    if (listed := sum(map(len, tables.captures.values()))) > found:
        missing["files"] = f"{listed - found} of the {listed} images and sweeps in the tables are not on disk."
    return missing


def _map_file(root: Path, tables: SceneTables) -> Path:
    return root / "maps" / "expansion" / f"{tables.location}.json"


def _map(path: Path, world_from_ego: Array) -> tuple[list[Array], dict[str, list[Array]]]:
    """The city's lane and road dividers near the route, and its areas. The map is flat, as the ego's poses are."""
    if not path.is_file():
        return [], {}
    with reading(path, RESTORE):
        layers = json.loads(path.read_bytes())
        nodes = {node["token"]: (node["x"], node["y"], 0.0) for node in layers["node"]}
        tokens = {line["token"]: line["node_tokens"] for line in layers["line"]}
        polygons = {polygon["token"]: polygon for polygon in layers.get("polygon", ())}
        roads = [polygons[token] for area in layers.get("drivable_area", ()) for token in area["polygon_tokens"]]
        outlines = {
            "line": [tokens[divider["line_token"]] for divider in layers["lane_divider"] + layers["road_divider"]],
            "road": [road["exterior_node_tokens"] for road in roads],
            "island": [hole["node_tokens"] for road in roads for hole in road["holes"]],
            "crossing": [polygons[c["polygon_token"]]["exterior_node_tokens"] for c in layers.get("ped_crossing", ())],
        }
        shapes = {kind: [np.array([nodes[n] for n in own]) for own in found if own] for kind, found in outlines.items()}
    route, places = KDTree(world_from_ego[:, :3, 3]), world_from_ego[:, :2, 3]
    lines = [line for line in shapes.pop("line") if route.query(line)[0].min() < MAP_REACH_M]
    # An area counts by its bounds, since the route may lie deep within it.
    low, high = places.min(0) - MAP_REACH_M, places.max(0) + MAP_REACH_M
    return lines, {
        kind: [area for area in areas if (area[:, :2].max(0) > low).all() and (area[:, :2].min(0) < high).all()]
        for kind, areas in shapes.items()
    }
