"""Waymo v1: one TFRecord of Frame messages per segment. It is read twice, so that no sweep or image stays in memory."""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from scipy.spatial import KDTree

from reindrive.config.errors import UserError, reading
from reindrive.geometry.camera import Lens
from reindrive.logs.assembly import RESTORE, Array, Log, Sweeps, weather_in
from reindrive.logs.waymo.messages import Frame, Matrix
from reindrive.logs.waymo.range_images import TOP, Laser
from reindrive.logs.waymo.records import HEADER, read_records
from reindrive.logs.waymo.segment import Box, Segment, matrix
from reindrive.scene.scene import EmbeddedImage

MOTION_TAG = b"\x09"
"""A motion scenario begins with a double, its first timestamp, where a frame begins with a message."""
MAX_MATRIX_BYTES = 2**26


def logs_at(path: Path) -> list[Path]:
    return [path] if path.suffix.lower() == ".tfrecord" and path.is_file() and not is_motion_scenario(path) else []


def is_motion_scenario(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:  # an unreadable log is reported when its turn comes
        return ".tfrecord" in path.name and file.read(HEADER.size + 1)[HEADER.size :] == MOTION_TAG
    return False


def files(path: Path) -> list[Path]:
    return [path]


def read(path: Path) -> Log:
    segment, names, swept = Segment(), set(), 0
    lines, crossings, weather = list[Array](), list[Array](), ""
    map_offsets = {}
    for offset, payload, frame in _frames(path):
        stamp = frame.timestamp_micros
        names.add(frame.context.name)
        if len(names) > 1 or stamp in segment.world_from_ego:
            raise UserError(f"{path} joins several segments or repeats a frame; give each segment its own file.")
        segment.world_from_ego[stamp] = matrix(frame.pose.transform)
        for camera in () if segment.calibrations else frame.context.camera_calibrations:
            if len(camera.intrinsic) != 9:
                raise ValueError(f"camera {camera.name} has {len(camera.intrinsic)} intrinsics, not 9")
            lens = Lens(camera.height, camera.width, *camera.intrinsic)
            segment.calibrations[camera.name] = lens, matrix(camera.extrinsic.transform)
        for image in frame.images:
            if jpeg := image.image:
                start = offset + payload.index(jpeg)
                file = EmbeddedImage(path, slice(start, start + len(jpeg)))
                segment.images[image.name][stamp] = file, matrix(image.pose.transform or frame.pose.transform)
        segment.boxes[stamp] = [_box(label) for label in frame.laser_labels]
        swept += any(laser.ri_return1.range_image_compressed for laser in frame.lasers)
        lines, crossings = lines or _lines(frame), crossings or _crossings(frame)
        weather = weather_in(b" ".join([frame.context.stats.time_of_day, frame.context.stats.weather]).decode())
        map_offsets[stamp] = _xyz(frame.map_pose_offset)
    if lines or crossings:
        # Poses drift against the map, so each vertex takes the correction of the frame that passed nearest.
        offsets = np.array(list(map_offsets.values()))
        route = KDTree(np.array([segment.world_from_ego[stamp][:3, 3] for stamp in map_offsets]) + offsets)
        lines, crossings = ([line - offsets[route.query(line)[1]] for line in own] for own in (lines, crossings))
    log = segment.log(swept, lambda: _sweeps(path), lines)
    return replace(log, map_areas={"crossing": crossings}, description=weather)


def _frames(path: Path) -> Iterator[tuple[int, bytes, Any]]:
    with reading(path, "Give a segment of the Waymo perception data set.", DecodeError):
        for offset, payload in read_records(path):
            yield offset, payload, Frame.FromString(payload)


def _xyz(point: Any) -> tuple[float, float, float]:
    return point.x, point.y, point.z


def _box(label: Any) -> Box:
    box = label.box
    synced = _xyz(label.camera_synced_box) if label.camera_synced_box.length else None
    return Box(label.id.decode(), label.type, _xyz(box), (box.length, box.width, box.height), box.heading, synced)


def _lines(frame: Any) -> list[Array]:
    lines = (feature.road_line.polyline or feature.road_edge.polyline for feature in frame.map_features)
    return [np.array([_xyz(point) for point in line]) for line in lines if line]


def _crossings(frame: Any) -> list[Array]:
    polygons = (feature.crosswalk.polygon for feature in frame.map_features)
    return [np.array([_xyz(point) for point in polygon]) for polygon in polygons if polygon]


def _sweeps(path: Path) -> Sweeps:
    with reading(path, RESTORE, DecodeError, zlib.error):
        for _, _, frame in _frames(path):
            calibrations = {laser.name: laser for laser in frame.context.laser_calibrations}
            parts = [
                _points(laser, calibrations[laser.name], matrix(frame.pose.transform))
                for laser in sorted(frame.lasers, key=lambda laser: laser.name)
                if laser.ri_return1.range_image_compressed
            ]
            if parts:
                yield frame.timestamp_micros, np.concatenate(parts)


def _points(laser: Any, calibration: Any, world_from_ego: Array) -> Array:
    limits = calibration.beam_inclination_min, calibration.beam_inclination_max
    beams = Laser(matrix(calibration.extrinsic.transform), list(calibration.beam_inclinations), *limits)
    poses = laser.ri_return1.range_image_pose_compressed if laser.name == TOP else None
    ranges = _unpacked(laser.ri_return1.range_image_compressed)
    return beams.points(ranges, _unpacked(poses) if poses else None, world_from_ego)


def _unpacked(compressed: bytes) -> Array:
    message = Matrix.FromString(zlib.decompressobj().decompress(compressed, MAX_MATRIX_BYTES))
    return np.frombuffer(message.data, "<f4").reshape(tuple(message.shape.dims))
