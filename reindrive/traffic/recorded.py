"""Captioned examples from real trajectories: Waymo motion records and Argoverse 2 forecasting scenarios."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import torch
from google.protobuf.message import DecodeError

from reindrive.config.console import progress
from reindrive.config.errors import UserError, reading
from reindrive.config.seeds import seed_for
from reindrive.logs.assembly import RESTORE
from reindrive.logs.waymo.messages import MotionScenario
from reindrive.logs.waymo.records import read_records
from reindrive.logs.waymo.v1 import is_motion_scenario
from reindrive.scene.road import Route
from reindrive.traffic.captions import caption_for
from reindrive.traffic.centre_line import CentreLine
from reindrive.traffic.examples import Example
from reindrive.traffic.observed import describe
from reindrive.traffic.request import ON_FOOT, SIZES_M
from reindrive.traffic.surroundings import MAX_CLEAR_M, Surroundings
from reindrive.traffic.tracks import STEPS, Array

WINDOW_STEP, NEAR_M, MAX_STANDING = 20, 40.0, 2
"""Windows begin every 2 s. Of the actors that only stand, which most do, so many are kept in each."""
AV2_CATEGORIES = {"vehicle": "car", "bus": "bus", "pedestrian": "pedestrian", "cyclist": "cyclist"}


@dataclass(frozen=True, eq=False)
class Recording:
    """At 10 Hz."""

    poses: Array
    """[A, T, 3]: x, y and heading; NaN while absent."""
    sizes_m: Array
    categories: list[str]
    ego: int
    lines: list[Array]


def recorded_examples(sources: Sequence[str], seed: int) -> list[Example]:
    examples: list[Example] = []
    for path in progress([file for source in sources for file in _files(Path(source).expanduser())], "Logs"):
        rng = Random(seed_for(seed, path.name))
        for recording in read_recordings(path):
            for first in range(0, recording.poses.shape[1] - STEPS + 1, WINDOW_STEP):
                examples += _examples(recording, slice(first, first + STEPS), rng)
    return examples


def read_recordings(path: Path) -> Iterator[Recording]:
    with reading(path, RESTORE, DecodeError):
        if path.suffix == ".parquet":
            yield _argoverse(path)
        else:
            yield from (_waymo(MotionScenario.FromString(payload)) for _, payload in read_records(path))


def _files(source: Path) -> list[Path]:
    files = sorted(source.rglob("*")) if source.is_dir() else [source] * source.is_file()
    if not (found := [file for file in files if file.match("scenario_*.parquet") or is_motion_scenario(file)]):
        raise UserError(
            f"{source} holds no Waymo motion scenarios (.tfrecord) and no Argoverse 2 forecasting scenario "
            "(scenario_*.parquet); check --logs."
        )
    return found


def _waymo(scenario: Any) -> Recording:
    rows = np.array(
        [
            [(s.x, s.y, s.heading, s.length, s.width) if s.valid else [np.nan] * 5 for s in track.states]
            for track in scenario.tracks
        ]
    )
    sizes_m = np.nan_to_num(rows[..., 3:]).max(1)
    # Waymo has one class of vehicle, so its length tells which.
    categories = [
        {1: "car" if length < 6.5 else "truck", 2: "pedestrian", 3: "cyclist"}.get(track.object_type, "other")
        for track, length in zip(scenario.tracks, sizes_m[:, 0], strict=True)
    ]
    lines = [line.polyline for feature in scenario.map_features for line in (feature.road_line, feature.road_edge)]
    points = [np.array([(point.x, point.y) for point in line]) for line in lines if len(line) > 1]
    return Recording(rows[..., :3], sizes_m, categories, scenario.sdc_track_index, points)


def _argoverse(path: Path) -> Recording:
    from pyarrow import parquet

    table = {name: np.array(column) for name, column in parquet.read_table(path).to_pydict().items()}
    names, first, track = np.unique(table["track_id"], return_index=True, return_inverse=True)
    poses = np.full((len(names), table["timestep"].max() + 1, 3), np.nan)
    poses[track, table["timestep"]] = np.c_[table["position_x"], table["position_y"], table["heading"]]
    categories = [AV2_CATEGORIES.get(kind, "other") for kind in table["object_type"][first]]
    lines = [
        np.array([(point["x"], point["y"]) for point in lane[f"{side}_lane_boundary"]])
        for file in path.parent.glob("log_map_archive_*.json")
        for lane in json.loads(file.read_bytes())["lane_segments"].values()
        for side in ("left", "right")
    ]
    sizes_m = np.array([SIZES_M.get(category, (1, 1)) for category in categories])  # the format has none
    return Recording(poses, sizes_m, categories, list(names).index("AV"), lines)


def _examples(recording: Recording, window: slice, rng: Random) -> list[Example]:
    """One for each actor near the ego whose motion is one of the manoeuvres."""
    origin = recording.poses[recording.ego, window.start] * [1, 1, 0]
    poses = recording.poses[:, window] - origin
    if np.isnan(poses[recording.ego]).any():
        return []
    ego = torch.from_numpy(poses[recording.ego]).float()
    route = Route.through(ego[:, :2], ego[:, 2])
    ego_m = np.maximum.accumulate(route.progress_m.double().numpy())
    line, clear_m = CentreLine.of(route, 0, ego_m[-1]), np.full(2, MAX_CLEAR_M)
    lane_m, edges_m = line.road([points - origin[:2] for points in recording.lines], clear_m)
    poses, examples, standing = line.from_world(poses), [], 0
    for index, (category, own) in enumerate(zip(recording.categories, poses, strict=True)):
        near = (np.abs(own[:, 1]) < 8) & (own[:, 0] > ego_m + 2) & (own[:, 0] < ego_m + NEAR_M)
        if index == recording.ego or category not in SIZES_M or np.isnan(own).any() or near.mean() < 0.3:
            continue
        role = describe(category, np.c_[own[:, :2], np.unwrap(own[:, 2])], ego_m)
        if role is None or (category == "pedestrian" and role.manoeuvre not in ON_FOOT):
            continue
        standing += role.manoeuvre == "stand"
        if (role.manoeuvre != "stand" or standing <= MAX_STANDING) and (request := caption_for(role, rng)):
            others = np.setdiff1d(np.arange(len(poses)), [index, recording.ego])
            around = Surroundings(ego_m, lane_m, edges_m, clear_m, poses[others], recording.sizes_m[others])
            examples.append(Example.of(request, around, ego_m, [own[:, :2]]))
    return examples
