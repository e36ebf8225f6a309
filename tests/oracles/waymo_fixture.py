"""Write waymo.zip with the official toolkit: a made-up segment as v1 and v2, and the toolkit's answers about it.

The argument is the toolkit's real test frame. Only the pixels at which it sees made-up points are kept.
"""

import io
import shutil
import sys
import tempfile
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import tensorflow as tf
from PIL import Image
from pyarrow import parquet
from scipy.spatial.transform import Rotation
from waymo_open_dataset import dataset_pb2, v2
from waymo_open_dataset.utils import box_utils, frame_utils, range_image_utils
from waymo_open_dataset.v2.perception.compat_v1 import box, camera_image, context, interfaces, lidar, pose
from waymo_open_dataset.v2.perception.lidar import PoseRangeImage, RangeImage
from waymo_open_dataset.v2.perception.utils import lidar_utils
from waymo_open_dataset.wdl_limited.camera.ops import py_camera_model_ops

NAME, START_US, SPEED_M_S = "123_000_020", 1_550_000_000_000_000, 15
NEAR_ORIGIN, FAR_ORIGIN = (860, -640, 30), (25_000, -15_500, -650)
# Number, angles and position on the vehicle, rows and columns.
LASERS = [
    (2, (0.01, 0.02, 0), (4.07, 0, 0.69), 8, 24),
    (3, (0.02, 0.02, 1.55), (3.2, 1, 0.98), 8, 24),
    (1, (0.01, -0.005, 2.58), (1.43, 0, 2.18), 16, 128),
]
CAMERAS = [(1, 0.0, 0.002), (2, 0.8, -0.01)]  # number, yaw and the delay of its exposure
rng = np.random.default_rng(0)


def rigid(angles, position):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_euler("xyz", angles).as_matrix(), position
    return matrix


def drive(time_s, origin):
    """Roll, pitch, yaw and position on a bumpy bend."""
    t = np.asarray(time_s)
    heading = 2.1 + 0.3 * t
    position = np.stack([np.cos(heading), np.sin(heading), 0.02 + 0 * t], -1) * SPEED_M_S * t[..., None] + origin
    return np.concatenate([np.stack([0.02 + 0.05 * t, -0.03 + 0.1 * t, heading], -1), position], -1)


def pose_at(time_s, origin):
    return rigid(*np.split(drive(time_s, origin), 2)).ravel()


def packed(array, kind=dataset_pb2.MatrixFloat):
    return zlib.compress(kind(data=array.ravel().tolist(), shape={"dims": array.shape}).SerializeToString())


def add_lasers(frame, time_s, origin):
    for number, angles, position, rows, columns in LASERS:
        calibration = frame.context.laser_calibrations.add(name=number)
        calibration.extrinsic.transform.extend(rigid(angles, position).ravel())
        calibration.beam_inclination_min, calibration.beam_inclination_max = (
            (-0.31, 0.04) if number == 1 else (-1.5, 0.5)
        )
        laser = frame.lasers.add(name=number)
        for returned, share in ((laser.ri_return1, 0.85), (laser.ri_return2, 0.05)):
            image = np.zeros((rows, columns, 4))
            ranges = rng.uniform(3, rng.choice([12, 75], (rows, columns)))
            image[..., 0] = np.where(rng.random((rows, columns)) < share, ranges, -1)
            returned.range_image_compressed = packed(image)
            returned.camera_projection_compressed = packed(np.zeros((rows, columns, 6), int), dataset_pb2.MatrixInt32)
        if number == 1:
            calibration.beam_inclinations.extend(0.04 - 0.35 * np.linspace(1, 0, rows) ** 2)
            times = time_s + np.linspace(-0.05, 0.05, columns) + np.linspace(0, 0.001, rows)[:, None]
            laser.ri_return1.range_image_pose_compressed = packed(drive(times, origin))


def add_cameras(frame, time_s, origin):
    for number, yaw, delay_s in CAMERAS:
        intrinsic = [100, 102, 47, 33, 0.04, -0.33, 0.001, -0.002, 0.01]
        calibration = frame.context.camera_calibrations.add(name=number, intrinsic=intrinsic, width=96, height=64)
        calibration.rolling_shutter_direction = calibration.GLOBAL_SHUTTER
        calibration.extrinsic.transform.extend(rigid((0.01, 0.02, yaw), (1.5, yaw / 8, 2.1)).ravel())
        jpeg = io.BytesIO()
        Image.fromarray(rng.integers(30, 256, (4, 6, 3), np.uint8)).resize((96, 64)).save(jpeg, "JPEG")
        frame.images.add(name=number, image=jpeg.getvalue(), pose={"transform": pose_at(time_s + delay_s, origin)})


def add_labels(frame, index):
    def labelled(track, kind, x, y, length, width, height, heading):
        size = {"length": length, "width": width, "height": height}
        place = {"center_x": x, "center_y": y, "center_z": height / 2, "heading": heading}
        return frame.laser_labels.add(id=track, type=kind, box=size | place)

    oncoming = labelled("oncoming", 1, 10 - index, 2.5, 4.6, 2, 1.6, 3.0)
    oncoming.most_visible_camera_name = "FRONT"
    oncoming.camera_synced_box.CopyFrom(oncoming.box)
    oncoming.camera_synced_box.center_x -= 0.5
    labelled("lorry", 1, 14, -4, 9, 2.5, 3.2, 0.1)
    if index:
        labelled("a-walker", 2, 6, 6, 0.8, 0.7, 1.8, -1.5)


def make_frame(index, origin):
    frame = dataset_pb2.Frame(timestamp_micros=START_US + index * 100_000, context={"name": NAME})
    frame.pose.transform.extend(pose_at(index / 10, origin))
    add_lasers(frame, index / 10, origin)
    add_cameras(frame, index / 10, origin)
    add_labels(frame, index)
    frame.map_pose_offset.x, frame.map_pose_offset.y, frame.map_pose_offset.z = 0.3, -0.2, 1.0
    if not index:
        for left, kind in enumerate(("road_line", "road_edge", "lane")):
            line = [dict(zip("xyz", np.add(origin, (step, left, 0)), strict=True)) for step in range(3)]
            frame.map_features.add(id=left, **{kind: {"polyline": line}})
    return frame


def write_v1(path, frames):
    with tf.io.TFRecordWriter(str(path)) as writer:
        for frame in frames:
            writer.write(frame.SerializeToString())


def components(frame, first):
    yield from pose.VehiclePoseFrameExtractor()(interfaces.FrameComponentSrc(frame))
    for laser in frame.lasers:
        for extract in (lidar.LiDARComponentExtractor(), lidar.LiDARPoseComponentExtractor()):
            yield from extract(interfaces.LiDARComponentSrc(frame, laser))
    for image in frame.images:
        yield from camera_image.CameraImageComponentExtractor()(interfaces.CameraImageComponentSrc(frame, image))
    for label in frame.laser_labels:
        for extract in (box.LiDARBoxComponentExtractor(), box.LiDARCameraSyncedBoxComponentExtractor()):
            yield from extract(interfaces.LiDARLabelComponentSrc(frame, label))
    for camera in frame.context.camera_calibrations if first else ():
        source = interfaces.CameraCalibrationComponentSrc(frame, camera)
        yield from context.CameraCalibrationComponentExtractor()(source)
    for laser in frame.context.laser_calibrations if first else ():
        yield from context.LiDARCalibrationComponentExtractor()(interfaces.LiDARCalibrationComponentSrc(frame, laser))


def write_v2(root, frames):
    rows = defaultdict(list)
    for frame in frames:
        for component in components(frame, frame is frames[0]):
            rows[type(component)].append(component.to_flatten_dict())
    for kind, found in rows.items():
        (folder := root / v2.TAG_BY_COMPONENT[kind]).mkdir(parents=True)
        parquet.write_table(pa.Table.from_pylist(found, kind.schema()), folder / f"{NAME}.parquet")


def official_points(frame):
    images, projections, _, top_pose = frame_utils.parse_range_image_and_camera_projection(frame)
    return np.concatenate(frame_utils.convert_range_image_to_point_cloud(frame, images, projections, top_pose)[0])


def official_top_points_in_float64(frame):
    """Far from the origin, the toolkit's default float32 alone rounds by more than a millimetre."""
    top, calibration = frame.lasers[-1].ri_return1, frame.context.laser_calibrations[-1]
    ranges = lidar_utils.parse_range_image(top.range_image_compressed, RangeImage).tensor[..., 0]
    poses = lidar_utils.parse_range_image(top.range_image_pose_compressed, PoseRangeImage)
    points = range_image_utils.extract_point_cloud_from_range_image(
        ranges[None],
        np.reshape(calibration.extrinsic.transform, (1, 4, 4)),
        np.array(calibration.beam_inclinations)[None, ::-1],
        lidar_utils.convert_lidar_pose_range_image_to_transformation(poses)[None],
        np.reshape(frame.pose.transform, (1, 4, 4)),
        dtype=tf.float64,
    )
    return points[0][ranges > 0].numpy()


def official_corners(label):
    kept = label.camera_synced_box if label.HasField("camera_synced_box") else label.box
    values = [kept.center_x, kept.center_y, kept.center_z, kept.length, kept.width, kept.height, kept.heading]
    return box_utils.get_upright_3d_box_corners(np.array([values]))[0].numpy()


def official_pixels(frame, image, points_ego, speed_m_s=0):
    """u, v and whether the point is in view."""
    camera = next(camera for camera in frame.context.camera_calibrations if camera.name == image.name)
    world_from_ego = np.reshape(frame.pose.transform, (4, 4))
    timing = [image.pose_timestamp, image.shutter, image.camera_trigger_time, image.camera_readout_done_time]
    return py_camera_model_ops.world_to_image(
        np.reshape(camera.extrinsic.transform, (4, 4)),
        np.array(camera.intrinsic),
        [camera.width, camera.height, camera.rolling_shutter_direction],
        np.array([*image.pose.transform, *world_from_ego[:3, 0] * speed_m_s, 0, 0, 0, *timing]),
        points_ego @ world_from_ego[:3, :3].T + world_from_ego[:3, 3],
    ).numpy()


def probes(count):
    """Points all around the vehicle, in its frame."""
    bearing, distance = rng.uniform(-2.2, 2.2, count), rng.uniform(5, 60, count)
    height = 2 + distance * rng.uniform(-0.33, 0.33, count)
    return np.stack([distance * np.cos(bearing), distance * np.sin(bearing), height], 1).astype(np.float32)


def main(real_path, root):
    frames, far = [make_frame(index, NEAR_ORIGIN) for index in range(3)], make_frame(1, FAR_ORIGIN)
    del far.laser_labels[:]
    write_v1(root / f"segment-{NAME}_with_camera_labels.tfrecord", frames)
    write_v1(root / "far.tfrecord", [far])
    write_v2(root / "v2", frames)
    real = dataset_pb2.Frame.FromString(next(iter(tf.data.TFRecordDataset(real_path))).numpy())
    answers = {"probes": probes(1000), "far_top_points": official_top_points_in_float64(far)}
    for index, frame in enumerate(frames):
        answers[f"points_{index}"] = official_points(frame)
        answers |= {f"corners_{index}_{label.id}": official_corners(label) for label in frame.laser_labels}
    for key, frame, speed in (("made", frames[2], 0), ("real", real, 0), ("moving", real, SPEED_M_S)):
        for image in frame.images:
            pixels = official_pixels(frame, image, answers["probes"].astype(float), speed)
            name = dataset_pb2.CameraName.Name.Name(image.name).lower()
            answers[f"{key}_{name}"] = np.where(pixels[:, 2:] > 0, pixels[:, :2], np.nan).astype(np.float32)
    np.savez_compressed(root / "answers.npz", **answers)
    shutil.make_archive(str(Path(__file__).with_name("waymo")), "zip", root)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
