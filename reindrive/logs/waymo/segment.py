"""What v1 and v2 share: a segment's contents, and their meaning."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from reindrive.geometry.camera import Lens
from reindrive.logs.assembly import Array, Label, Log, Recording, Sweeps, moved, rigid
from reindrive.scene.scene import EmbeddedImage

CAMERAS = dict(enumerate(("front", "front_left", "front_right", "side_left", "side_right"), 1))
CAMERAS |= {6: "rear_left", 7: "rear", 8: "rear_right"}
CATEGORIES = {1: "car", 2: "pedestrian", 3: "sign", 4: "cyclist"}
LONGEST_CAR_M = 6.5
"""Waymo has one class for all vehicles."""
BODY_FROM_OPTICAL = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
"""Waymo's cameras have x forward, y left and z up."""
CARRY_FROM_M, CARRY_MARGIN_M, ROAD_M = 0.02, 0.25, 0.1


class Box(NamedTuple):
    """In the frame's ego frame."""

    track: str
    kind: int
    centre: Sequence[float]
    size_m: Sequence[float]
    heading: float
    synced_centre: Sequence[float] | None
    """Where the object was as the camera that sees it best passed over it."""


@dataclass(frozen=True, eq=False)
class Segment:
    """A reader fills this in. Frames are known by their timestamp in microseconds."""

    world_from_ego: dict[int, Array] = field(default_factory=dict)
    calibrations: dict[int, tuple[Lens, Array]] = field(default_factory=dict)
    images: dict[int, dict[int, tuple[EmbeddedImage, Array]]] = field(default_factory=lambda: defaultdict(dict))
    """By camera and timestamp: the image, and the ego's pose as it was taken."""
    boxes: dict[int, list[Box]] = field(default_factory=lambda: defaultdict(list))

    def log(self, sweep_count: int, sweeps: Callable[[], Sweeps], map_lines: Sequence[Array] = ()) -> Log:
        """`sweeps` names each frame by its timestamp."""
        if not self.world_from_ego:
            raise ValueError("it holds no frames")
        stamps = sorted(self.world_from_ego)
        frames = {stamp: frame for frame, stamp in enumerate(stamps)}
        return Log(
            times_s=np.array(stamps) / 1e6,
            world_from_ego=np.array([self.world_from_ego[stamp] for stamp in stamps]),
            cameras={CAMERAS[camera]: self._recording(camera) for camera in sorted(self.images)},
            labels=[label for stamp in stamps for label in self._labels(stamp)],
            sweep_count=sweep_count,
            sweeps=lambda: ((frames[stamp], _carried(points, self.boxes[stamp])) for stamp, points in sweeps()),
            map_lines=map_lines,
            number_tracks=True,
        )

    def _recording(self, camera: int) -> Recording:
        lens, ego_from_body = self.calibrations[camera]
        stamps = sorted(self.images[camera])
        files, poses = zip(*(self.images[camera][stamp] for stamp in stamps), strict=True)
        return Recording(lens, ego_from_body @ BODY_FROM_OPTICAL, files, np.array(stamps) / 1e6, np.array(poses))

    def _labels(self, stamp: int) -> list[Label]:
        if not (boxes := self.boxes[stamp]):
            return []
        headings = Rotation.from_euler("z", [[box.heading] for box in boxes])
        poses = self.world_from_ego[stamp] @ rigid(headings, [box.synced_centre or box.centre for box in boxes])
        return [
            Label(stamp / 1e6, box.track, _category(box), box.size_m, pose)
            for box, pose in zip(boxes, poses, strict=True)
        ]


def matrix(values: Sequence[float]) -> Array:
    if len(values) != 16:
        raise ValueError("a pose is missing, so this is not a perception segment")
    return np.array(values, np.float64).reshape(4, 4)


def _category(box: Box) -> str:
    category = CATEGORIES.get(box.kind, "other")
    return "truck" if category == "car" and box.size_m[0] > LONGEST_CAR_M else category


def _carried(points: Array, boxes: list[Box]) -> Array:
    """Move each object's points with its box to the camera's time, or a fast car would leave a trail of them."""
    moves, forward = [], points[:, 0].copy()
    for box in boxes:
        shift = np.subtract(box.synced_centre or box.centre, box.centre)
        if np.abs(shift).max() > CARRY_FROM_M:
            half = np.divide(box.size_m, 2)
            near = np.flatnonzero(np.abs(forward - box.centre[0]) < np.linalg.norm(half + CARRY_MARGIN_M))
            local = moved(np.linalg.inv(rigid(Rotation.from_euler("z", box.heading), box.centre)), points[near])
            inside = (np.abs(local) < half + CARRY_MARGIN_M).all(1) & (local[:, 2] > ROAD_M - half[2])
            moves.append((near[inside], points[near[inside]] + shift))
    for index, carried in moves:
        points[index] = carried
    return points
