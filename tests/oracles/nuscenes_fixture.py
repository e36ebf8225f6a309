"""Write nuscenes.zip: two made-up scenes, and the devkit's answers about the first."""

import json
import shutil
import tempfile
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np
from nuscenes.nuscenes import NuScenes
from nuscenes.utils.data_classes import LidarPointCloud
from nuscenes.utils.geometry_utils import BoxVisibility, view_points
from PIL import Image
from pyquaternion import Quaternion

START_US, SWEEP_US, SWEEPS_PER_SAMPLE = 1_532_402_927_000_000, 50_000, 10
FIRED = (0, 2, 4, 5, 7, 9)  # the cameras fire in 6 of every 10 sweeps
OPTICAL = Quaternion(0.5, -0.5, 0.5, -0.5)
# Channel, how long before the sweep's end it is stamped, and its mounting.
SENSORS = [
    ("CAM_BACK_LEFT", 500, Quaternion(axis=(0, 0, 1), degrees=110) * OPTICAL, (1.0, 0.5, 1.6)),
    ("CAM_FRONT", 35_000, Quaternion(axis=(0, 1, 1), degrees=1) * OPTICAL, (1.7, 0.0, 1.5)),
    ("LIDAR_TOP", 0, Quaternion(axis=(0.01, 0.02, 1), degrees=-90), (0.94, 0.0, 1.84)),
]
# Category, attributes, width, length and height, the first sample, and the start and velocity in the world.
OBJECTS = {
    "turning": ("vehicle.car", [], (1.9, 4.5, 1.6), 0, (405, 1170), (-3, -6)),
    "bus": ("vehicle.bus.rigid", [], (2.9, 11, 3.4), 0, (415, 1165), (0, 0)),
    "rider": ("vehicle.bicycle", ["cycle.with_rider"], (0.6, 1.7, 1.7), 1, (403, 1178), (1, -3)),
    "child": ("human.pedestrian.child", [], (0.5, 0.4, 1.2), 0, (409, 1174), (1, 0)),
}
rng = np.random.default_rng(0)
tables = defaultdict(list)


def add(table, token, **columns):
    tables[table].append(row := {"token": token, **columns})
    return row


def chain(rows):
    for row in rows:
        row["prev"] = row["next"] = ""
    for before, after in pairwise(rows):
        before["next"], after["prev"] = after["token"], before["token"]


def capture(root, scene, channel, sweep, stamp):
    token, is_lidar, is_key = f"{scene}-{channel}-{sweep}", channel == "LIDAR_TOP", sweep % SWEEPS_PER_SAMPLE == 0
    t = (stamp - START_US) / 1e6
    rotation = Quaternion(axis=(0.01, -0.02, 1), angle=-1.9 + 0.2 * t)
    add("ego_pose", token, timestamp=stamp, rotation=list(rotation), translation=[411 - 3 * t, 1181 - 8 * t, 0])
    file = f"{'samples' if is_key else 'sweeps'}/{channel}/{token}.{'pcd.bin' if is_lidar else 'jpg'}"
    (root / file).parent.mkdir(parents=True, exist_ok=True)
    if is_lidar:
        rng.uniform((-12, -12, -1.8, 0, 0), (12, 20, 1, 0, 0), (150, 5)).astype("<f4").tofile(root / file)
    else:
        Image.new("RGB", (64, 36), (10 * sweep, 90, 200)).save(root / file)
    sample = f"{scene}-{-(-sweep // SWEEPS_PER_SAMPLE)}"  # a sweep belongs to the sample that follows it
    references = {"sample_token": sample, "ego_pose_token": token, "calibrated_sensor_token": channel}
    size = {"height": 0 if is_lidar else 36, "width": 0 if is_lidar else 64}
    return add("sample_data", token, timestamp=stamp, filename=file, is_key_frame=is_key, **references, **size)


def add_scene(root, scene, samples):
    stamps = [START_US + index * SWEEPS_PER_SAMPLE * SWEEP_US for index in range(samples)]
    chain([add("sample", f"{scene}-{i}", timestamp=stamp, scene_token=scene) for i, stamp in enumerate(stamps)])
    ends = {"first_sample_token": f"{scene}-0", "last_sample_token": f"{scene}-{samples - 1}"}
    add("scene", scene, name=scene, log_token="log", **ends)
    for channel, lead_us, _, _ in SENSORS:
        sweeps = range((samples - 1) * SWEEPS_PER_SAMPLE + 1)
        taken = [sweep for sweep in sweeps if channel == "LIDAR_TOP" or sweep % SWEEPS_PER_SAMPLE in FIRED]
        chain([capture(root, scene, channel, sweep, START_US + sweep * SWEEP_US - lead_us) for sweep in taken])


def add_objects(scene, samples):
    for name, (category, attributes, size, first, start, velocity) in OBJECTS.items():
        add("category", category, name=category)
        add("instance", name, category_token=category)
        for index in range(first, samples):
            place = [*np.add(start, np.multiply(velocity, index / 2)).tolist(), size[2] / 2]
            turn = Quaternion(axis=(0, 0, 1), angle=2.9 + 0.3 * index * any(velocity))  # through half a turn
            references = {"sample_token": f"{scene}-{index}", "instance_token": name, "attribute_tokens": attributes}
            add("sample_annotation", f"{name}-{index}", size=size, translation=place, rotation=list(turn), **references)


def write_tables(root):
    for channel, _, rotation, position in SENSORS:
        add("sensor", channel, channel=channel, modality="lidar" if channel == "LIDAR_TOP" else "camera")
        intrinsic = [] if channel == "LIDAR_TOP" else [[50, 0, 32.6], [0, 51, 19.6], [0, 0, 1]]
        mounting = {"rotation": list(rotation), "translation": position}
        add("calibrated_sensor", channel, sensor_token=channel, camera_intrinsic=intrinsic, **mounting)
    add_scene(root, "scene-0001", 3)
    add_objects("scene-0001", 3)
    add_scene(root, "scene-0002", 1)
    add("log", "log", location="town")
    add("attribute", "cycle.with_rider", name="cycle.with_rider")
    add("visibility", "1")
    add("map", "map", filename="maps/town.png", log_tokens=["log"])
    (root / "maps").mkdir()
    Image.new("L", (1, 1)).save(root / "maps/town.png")
    (root / "v1.0-mini").mkdir()
    for name, rows in tables.items():
        (root / f"v1.0-mini/{name}.json").write_text(json.dumps(rows))


def answers(root):
    """For each sweep with an image: points and box corners in the world, and the boxes' corners in each image."""
    data, found = NuScenes("v1.0-mini", str(root), verbose=False), {}
    for frame, sweep in enumerate(sweep for sweep in range(21) if sweep % SWEEPS_PER_SAMPLE in FIRED):
        row = data.get("sample_data", f"scene-0001-LIDAR_TOP-{sweep}")
        cloud = LidarPointCloud.from_file(data.get_sample_data_path(row["token"]))
        for step in (data.get(table, row[f"{table}_token"]) for table in ("calibrated_sensor", "ego_pose")):
            cloud.rotate(Quaternion(step["rotation"]).rotation_matrix)
            cloud.translate(np.array(step["translation"]))
        found[f"points_{frame}"] = cloud.points[:3].T
        for box in data.get_boxes(row["token"]):
            found[f"corners_{frame}_{box.token.split('-')[0]}"] = box.corners().T
        for channel in ("CAM_FRONT", "CAM_BACK_LEFT"):
            _, boxes, intrinsic = data.get_sample_data(f"scene-0001-{channel}-{sweep}", BoxVisibility.NONE, ["bus-0"])
            corners = boxes[0].corners()
            found[f"pixels_{frame}_{channel}"] = view_points(corners, intrinsic, normalize=True)[:2, corners[2] > 1].T
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_tables(Path(scratch))
        np.savez_compressed(Path(scratch) / "answers.npz", **answers(Path(scratch)))
        shutil.make_archive(str(Path(__file__).with_name("nuscenes")), "zip", scratch)
