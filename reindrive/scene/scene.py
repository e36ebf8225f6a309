"""A drive as an editable 3D scene. The world has z up and its origin at the ego's first position."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from reindrive.config.errors import reading
from reindrive.geometry import Camera, invert, transform
from reindrive.geometry.camera import Lens
from reindrive.media import from_pil

PROMPT = "A realistic autonomous driving scene"
SYNTHETIC = "synthetic:"
"""Begins the source of a scene from the synthetic world."""
VEHICLES = frozenset({"car", "van", "truck", "bus", "tram"})
DEFORMING = frozenset({"pedestrian", "cyclist"})
DEFORMING_WINDOW = 2
ALWAYS = -1
POINT_RADIUS = 0.005
"""Of a point on screen, as a share of the image's shorter side: 2.4 px at 480 rows."""


@dataclass(frozen=True, eq=False)
class Points:
    """Coloured points. One without a known colour is black."""

    xyz: Tensor
    """[N, 3] float32, in metres."""
    rgb: Tensor
    """[N, 3] uint8."""
    completed: Tensor
    """[N] bool: inferred rather than observed."""
    frame: Tensor
    """[N] int32: the frame near which the point exists, or `ALWAYS`."""

    @staticmethod
    def black(xyz: Tensor, completed: bool = False, frame: int = ALWAYS) -> "Points":
        count = len(xyz)
        return Points(
            xyz,
            torch.zeros(count, 3, dtype=torch.uint8),
            torch.full((count,), completed),
            torch.full((count,), frame, dtype=torch.int32),
        )

    @staticmethod
    def join(parts: list["Points"]) -> "Points":
        parts = parts or [Points.black(torch.empty(0, 3))]
        return Points(*(torch.cat([getattr(part, column.name) for part in parts]) for column in fields(Points)))

    def __len__(self) -> int:
        return len(self.xyz)

    def __getitem__(self, which: Tensor) -> "Points":
        return Points(self.xyz[which], self.rgb[which], self.completed[which], self.frame[which])

    def exists_at(self, frame: int) -> Tensor:
        return (self.frame == ALWAYS) | ((self.frame - frame).abs() <= DEFORMING_WINDOW)


@dataclass(frozen=True, eq=False)
class Actor:
    id: str
    category: str
    size_m: Tensor
    """Length, width and height."""
    world_from_box: Tensor
    """[T, 4, 4], about the centre of the box."""
    course_rad: Tensor
    """[T]: the heading as driven. A spin turns the box and leaves this, so "left" keeps its meaning."""
    present: Tensor
    """[T] bool."""
    points: Points = field(default_factory=lambda: Points.join([]))
    """In the box frame."""
    log_id: str | None = None
    """The data set's own name for the track, where that is too long to type."""

    @property
    def is_vehicle(self) -> bool:
        return self.category in VEHICLES


@dataclass(frozen=True)
class EmbeddedImage:
    """A JPEG inside a larger file."""

    file: Path
    content: slice | bytes = field(repr=False)
    """Its place in the file, or its bytes where the file compresses them."""
    suffix = ".jpg"

    def __str__(self) -> str:
        return f"an image in {self.file}"

    def read_bytes(self) -> bytes:
        if isinstance(self.content, bytes):
            return self.content
        with self.file.open("rb") as file:
            file.seek(self.content.start)
            return file.read(self.content.stop - self.content.start)


ImageFile = Path | EmbeddedImage


@contextmanager
def opened_image(file: ImageFile) -> Iterator[Image.Image]:
    with (
        reading(file, "Restore the image from the original log."),
        Image.open(file if isinstance(file, Path) else io.BytesIO(file.read_bytes())) as image,
    ):
        yield image


@dataclass(frozen=True)
class FileImages:
    """Recorded images that stay encoded, and distorted, until they are asked for."""

    files: dict[str, list[ImageFile]]
    lenses: dict[str, Lens] = field(default_factory=dict)
    """Of the cameras whose images need straightening."""
    depths: dict[str, list[Path]] = field(default_factory=dict)
    """Of the cameras that have a depth map, as .npy, for each image."""

    def __call__(self, camera: str, frame: int) -> Tensor:
        with opened_image(self.files[camera][frame]) as file:
            image = from_pil(file)
        return self.lenses[camera].undistort(image) if camera in self.lenses else image


@dataclass(frozen=True, eq=False)
class Scene:
    source: str
    """The name of the log."""
    cameras: dict[str, Camera]
    """The first is the default."""
    times_s: Tensor
    """[T], from the first frame."""
    world_from_ego: Tensor
    """[T, 4, 4]."""
    actors: tuple[Actor, ...]
    image: Callable[[str, int], Tensor]
    """The recorded image of a camera at a frame. Edits never change it."""
    static: Points = field(default_factory=lambda: Points.join([]))
    """In the world frame."""
    map_lines: tuple[Tensor, ...] = ()
    """Painted lines and road edges, as polylines [N, 3] in the world frame."""
    map_areas: dict[str, tuple[Tensor, ...]] = field(default_factory=dict)
    """Polygons [N, 3] in the world frame, under `road`, `island` (a hole in a road) and `crossing`."""
    description: str = ""
    """The time of day and the weather in words, where the log tells them."""
    ego_from_exposure: dict[str, Tensor] = field(default_factory=dict)
    """[T, 4, 4] for each camera that fires off the frame's time: where the ego then stood, in the frame's ego frame."""
    missing: dict[str, str] = field(default_factory=dict)
    """A sentence for each thing that the log lacks, under a key such as `images`, `lidar` or `boxes`."""

    @property
    def frames(self) -> int:
        return len(self.times_s)

    @property
    def fps(self) -> float:
        return (self.frames - 1) / float(self.times_s[-1]) if self.frames > 1 else 10.0

    @property
    def caption(self) -> str:
        """The prompt that describes the recording."""
        return f"{PROMPT}. {self.description}" if self.description else PROMPT

    @property
    def point_count(self) -> int:
        return len(self.static) + sum(len(actor.points) for actor in self.actors)

    def world_from_camera(self, camera: str, frame: int | range) -> Tensor:
        """[4, 4], or [F, 4, 4] for a range of frames."""
        world_from_ego = self.world_from_ego[frame]
        if camera in self.ego_from_exposure:
            world_from_ego = world_from_ego @ self.ego_from_exposure[camera][frame]
        return world_from_ego @ self.cameras[camera].ego_from_camera

    def camera_from_world(self, camera: str, frame: int | range) -> Tensor:
        return invert(self.world_from_camera(camera, frame))

    def actor_points_at(self, camera: str, frame: int) -> list[tuple[int, Tensor, Tensor]]:
        """For each actor at this frame: its index, which of its points exist, and those in the camera's frame."""
        camera_from_world = self.camera_from_world(camera, frame)
        found = []
        for index, actor in enumerate(self.actors):
            if actor.present[frame]:
                which = actor.points.exists_at(frame).nonzero()[:, 0]
                camera_from_box = camera_from_world @ actor.world_from_box[frame]
                found.append((index, which, transform(camera_from_box, actor.points.xyz[which])))
        return found
