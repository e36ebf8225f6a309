"""The nuScenes tables, joined and sorted into scenes. A reference that leads nowhere is counted, not fatal."""

import json
import pickle
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field
from functools import lru_cache
from operator import itemgetter, methodcaller
from pathlib import Path
from typing import Any, NamedTuple

from reindrive.config.errors import reading
from reindrive.logs.assembly import RESTORE

CATEGORIES = {
    "human.pedestrian": "pedestrian",
    "vehicle.bus": "bus",
    "vehicle.construction": "truck",
    "vehicle.trailer": "truck",
    "vehicle.emergency.ambulance": "van",
    "vehicle.emergency.police": "car",
    "movable_object.trafficcone": "cone",
}
Pose = tuple[list[float], list[float]]
"""A quaternion, w first, and a translation."""


class Capture(NamedTuple):
    """One image or sweep."""

    stamp_us: int
    file: str
    keyframe: str | None
    """The token of the sample, if this is its keyframe."""
    world_from_ego: Pose
    ego_from_sensor: Pose
    intrinsics: list[list[float]]
    height: int
    width: int


class Annotation(NamedTuple):
    stamp_us: int
    track: str
    category: str
    width_length_height: list[float]
    world_from_box: Pose


@dataclass(frozen=True, eq=False)
class SceneTables:
    location: str
    description: str
    captures: dict[tuple[str, str], list[Capture]] = field(default_factory=dict)
    """By modality and channel."""
    annotations: list[Annotation] = field(default_factory=list)
    dangling: Counter[str] = field(default_factory=Counter)
    """By table and column."""

    def resolves(self, column: str, token: str, table: Container[str]) -> bool:
        if token and token not in table:
            self.dangling[column] += 1
        return token in table


def scene_names(folder: Path) -> list[str]:
    return list(_index(folder))


def scene_tables(folder: Path, name: str) -> SceneTables:
    return pickle.loads(_index(folder)[name])


def _index(folder: Path) -> dict[str, bytes]:
    stats = (file.stat() for file in sorted(folder.glob("*.json")))
    return _joined(folder.resolve(), tuple((stat.st_size, stat.st_mtime_ns) for stat in stats))


@lru_cache(maxsize=2)
def _joined(folder: Path, version: object) -> dict[str, bytes]:
    """The full tables are gigabytes of JSON, so they are parsed once, and kept as bytes that forked workers share."""
    locations = _table(folder, "log", "location")
    rows = _table(folder, "scene", "name", "log_token", "first_sample_token", "last_sample_token")
    described = _table(folder, "scene", "description", optional=True)
    scenes = {
        token: SceneTables(locations.get(log, ""), described[token] or "") for token, (_, log, _, _) in rows.items()
    }
    samples = _table(folder, "sample", "scene_token", "timestamp", "prev", "next")
    for token, (_, _, first, last) in rows.items():
        scenes[token].resolves("scene.first_sample_token", first, samples)
        scenes[token].resolves("scene.last_sample_token", last, samples)
    owners = {}
    for token, (scene, stamp, *neighbours) in samples.items():
        if scene in scenes:
            owners[token] = scenes[scene], stamp
            for column, other in zip(("sample.prev", "sample.next"), neighbours, strict=True):
                scenes[scene].resolves(column, other, samples)
    _add_captures(folder, owners)
    _add_annotations(folder, owners)
    names = [row[0] for row in rows.values()]
    with reading(folder / "scene.json", "Give each scene a name of its own that a folder can have."):
        for name, uses in Counter(names).items():
            if uses > 1 or Path(name).name != name or name[0] == ".":
                raise ValueError(f"a scene is named '{name}'")
    return {name: pickle.dumps(scene) for name, scene in zip(names, scenes.values(), strict=True)}


def _table(folder: Path, name: str, *columns: str, optional: bool = False) -> dict[str, Any]:
    """The named columns of each row, by token. The others are dropped while parsing, to save memory."""
    pick, path = (methodcaller("get", *columns) if optional else itemgetter(*columns)), folder / f"{name}.json"
    with reading(path, RESTORE, TypeError):
        text = path.read_text("utf-8-sig")
        return dict(json.loads(text, object_hook=lambda row: (row["token"], pick(row)) if "token" in row else None))


def _add_captures(folder: Path, owners: dict[str, tuple[SceneTables, int]]) -> None:
    sensors = _table(folder, "sensor", "modality", "channel")
    mounts = _table(folder, "calibrated_sensor", "sensor_token", "rotation", "translation", "camera_intrinsic")
    poses = _table(folder, "ego_pose", "rotation", "translation")
    references = ("sample_token", "ego_pose_token", "calibrated_sensor_token", "prev", "next")
    rows = _table(folder, "sample_data", *references, "timestamp", "filename", "is_key_frame", "height", "width")
    for sample, pose, mount, before, after, stamp, file, is_key, height, width in rows.values():
        if sample not in owners:
            continue
        scene = owners[sample][0]
        scene.resolves("sample_data.prev", before, rows)
        scene.resolves("sample_data.next", after, rows)
        if (
            scene.resolves("sample_data.ego_pose_token", pose, poses)
            and scene.resolves("sample_data.calibrated_sensor_token", mount, mounts)
            and scene.resolves("calibrated_sensor.sensor_token", mounts[mount][0], sensors)
        ):
            sensor, rotation, translation, intrinsics = mounts[mount]
            if sensors[sensor][0] != "radar":
                key, mounting = sample if is_key else None, (rotation, translation)
                capture = Capture(stamp, file, key, poses[pose], mounting, intrinsics, height, width)
                scene.captures.setdefault(sensors[sensor], []).append(capture)


def _add_annotations(folder: Path, owners: dict[str, tuple[SceneTables, int]]) -> None:
    if not (folder / "sample_annotation.json").is_file():
        return
    columns = ("sample_token", "instance_token", "attribute_tokens", "size", "rotation", "translation")
    instances, names = _table(folder, "instance", "category_token"), _table(folder, "category", "name")
    categories = {token: _category(name) for token, name in names.items()}
    ridden = {token for token, name in _table(folder, "attribute", "name").items() if name == "cycle.with_rider"}
    for sample, instance, attributes, size, *pose in _table(folder, "sample_annotation", *columns).values():
        if sample in owners:
            scene, stamp = owners[sample]
            known = scene.resolves("sample_annotation.instance_token", instance, instances) and scene.resolves(
                "instance.category_token", instances[instance], categories
            )
            category = categories[instances[instance]] if known else "other"
            category = "cyclist" if ridden.intersection(attributes) else category
            scene.annotations.append(Annotation(stamp, instance, category, size, tuple(pose)))


def _category(name: str) -> str:
    return next((short for start, short in CATEGORIES.items() if name.startswith(start)), name.rpartition(".")[2])
