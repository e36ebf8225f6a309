"""The labels of videos of several cameras as nuScenes tables, which name the frames in `images/`."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from reindrive.config.files import staged
from reindrive.generate.records import Record

VERSION = "v1.0-generated"
TABLES = (
    *("attribute", "calibrated_sensor", "category", "ego_pose", "instance", "log", "map", "sample"),
    *("sample_annotation", "sample_data", "scene", "sensor", "visibility"),
)
CATEGORIES = {
    "car": "vehicle.car",
    "van": "vehicle.car",
    "truck": "vehicle.truck",
    "bus": "vehicle.bus.rigid",
    "tram": "vehicle.bus.bendy",
    "pedestrian": "human.pedestrian.adult",
    "cyclist": "vehicle.bicycle",
    "bicycle": "vehicle.bicycle",
    "motorcycle": "vehicle.motorcycle",
    "animal": "animal",
    "cone": "movable_object.trafficcone",
}
OTHER = "movable_object.debris"
"""The detection benchmark ignores it."""
VISIBILITIES = {"v0-40": 0.4, "v40-60": 0.6, "v60-80": 0.8, "v80-100": 1.0}
SCENES_APART_US = 10**10


def write_nuscenes(root: Path, scenarios: Iterable[list[Record]]) -> Path:
    """Each item is one scenario's records, one for each camera. Every frame is a keyframe."""
    tables = _Tables()
    for name in dict.fromkeys([*CATEGORIES.values(), OTHER]):
        tables.add("category", name, name=name, description="", index=len(tables.rows["category"]))
    for number, level in enumerate(VISIBILITIES, 1):
        tables.rows["visibility"].append({"token": str(number), "level": level, "description": ""})
    for number, records in enumerate(scenarios, 1):
        _add_scene(tables, records, number * SCENES_APART_US)
    logs = [log["token"] for log in tables.rows["log"]]
    tables.add("map", "blank", category="semantic_prior", filename=f"{VERSION}/map.png", log_tokens=logs)
    with staged(root / VERSION) as new:
        new.mkdir()
        Image.new("L", (1, 1)).save(new / "map.png")  # the devkit will not open a data set without a map file
        for name in TABLES:
            (new / f"{name}.json").write_text(json.dumps(tables.rows[name]), encoding="utf-8")
    return root / VERSION


class _Tables:
    def __init__(self) -> None:
        self.rows: dict[str, list[Record]] = defaultdict(list)
        self._known: dict[str, Record] = {}

    def add(self, table: str, key: object, /, **columns: Any) -> Record:
        """The table's row of that key, which is made if there is none."""
        if (token := _token(table, key)) not in self._known:
            self._known[token] = {"token": token, **columns}
            self.rows[table].append(self._known[token])
        return self._known[token]


def _add_scene(tables: _Tables, records: list[Record], begins_us: int) -> None:
    name, frames = records[0]["scenario"]["name"], records[0]["frames"]
    log = tables.add("log", name, logfile=name, vehicle="", date_captured="", location="generated")
    stamps, own = [begins_us + round(1e6 * frame["time_s"]) for frame in frames], _token("scene", name)
    samples = _chained([tables.add("sample", (name, stamp), timestamp=stamp, scene_token=own) for stamp in stamps])
    ends = {"first_sample_token": samples[0]["token"], "last_sample_token": samples[-1]["token"]}
    described = {"name": name, "description": records[0]["scenario"]["prompt"], "log_token": log["token"]}
    tables.add("scene", name, **described, nbr_samples=len(samples), **ends)
    tracks: dict[str, dict[int, Record]] = defaultdict(dict)
    for record in records:
        _add_camera(tables, record, samples)
        for index, frame in enumerate(record["frames"]):
            for seen in frame["objects"]:
                best = tracks[seen["track_id"]].setdefault(index, seen)
                tracks[seen["track_id"]][index] = max(best, seen, key=lambda entry: entry["visible_share"])
    for track, sightings in tracks.items():
        _add_track(tables, (name, track), [(samples[index], sightings[index]) for index in sorted(sightings)])


def _add_camera(tables: _Tables, record: Record, samples: list[Record]) -> None:
    camera, name, first = record["camera"], record["name"], record["frames"][0]
    channel = f"CAM_{camera['name'].upper().removeprefix('CAM_')}"
    sensor = tables.add("sensor", channel, channel=channel, modality="camera")
    ego_from_camera = np.linalg.inv(first["world_from_ego"]) @ first["world_from_camera"]
    # There a pixel's centre is a whole number.
    intrinsics = [[camera["fx"], 0, camera["cx"] - 0.5], [0, camera["fy"], camera["cy"] - 0.5], [0, 0, 1]]
    mount = tables.add(
        "calibrated_sensor", name, sensor_token=sensor["token"], camera_intrinsic=intrinsics, **_pose(ego_from_camera)
    )
    shared = {"calibrated_sensor_token": mount["token"], "fileformat": "jpg", "is_key_frame": True}
    shared |= {side: camera[side] for side in ("height", "width")}
    images = []
    for frame, sample in zip(record["frames"], samples, strict=True):
        # Each image has its own pose, as a camera that fires off the frame's time does.
        file, stamp = frame["image"], sample["timestamp"]
        world_from_ego = frame["world_from_camera"] @ np.linalg.inv(ego_from_camera)
        pose = tables.add("ego_pose", file, timestamp=stamp, **_pose(world_from_ego))
        links = {"sample_token": sample["token"], "ego_pose_token": pose["token"]}
        images.append(tables.add("sample_data", file, timestamp=stamp, filename=file, **links, **shared))
    _chained(images)


def _add_track(tables: _Tables, key: tuple[str, str], sightings: list[tuple[Record, Record]]) -> None:
    boxes = []
    for sample, seen in sightings:
        length, width, height = seen["size_m"]
        level = 1 + sum(seen["visible_share"] > most for most in VISIBILITIES.values())
        links = {"sample_token": sample["token"], "instance_token": _token("instance", key), "attribute_tokens": []}
        # Training and scoring drop a box without points, so one that some camera sees is given one.
        points = {"num_lidar_pts": int(bool(seen["box_2d"])), "num_radar_pts": 0, "visibility_token": str(level)}
        placed = _pose(np.array(seen["world_from_box"])) | {"size": [width, length, height]}
        boxes.append(tables.add("sample_annotation", (key, sample["token"]), **links, **points, **placed))
    ends = {"first_annotation_token": boxes[0]["token"], "last_annotation_token": boxes[-1]["token"]}
    category = _token("category", CATEGORIES.get(sightings[0][1]["category"], OTHER))
    tables.add("instance", key, category_token=category, nbr_annotations=len(_chained(boxes)), **ends)


def _chained(rows: list[Record]) -> list[Record]:
    rows[0]["prev"] = rows[-1]["next"] = ""
    for row, following in pairwise(rows):
        row["next"], following["prev"] = following["token"], row["token"]
    return rows


def _pose(matrix: np.ndarray) -> Record:
    rotation = Rotation.from_matrix(matrix[:3, :3]).as_quat(scalar_first=True)
    return {"translation": matrix[:3, 3].tolist(), "rotation": rotation.tolist()}


def _token(table: str, key: object) -> str:
    return hashlib.sha256(repr((table, key)).encode()).hexdigest()[:32]
