"""Layouts: a scene's boxes, map and LiDAR depth as each camera sees them, without any colour.

A layout is uint8 [..., 12, H, W]. Planes 0 to 9 hold, for each class, the nearness of its nearest box. Plane 10 holds
the bits of `MARKS`, and plane 11 the nearness of the LiDAR's points. Nearness is 0 where there is nothing.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy.spatial import ConvexHull
from torch import Tensor
from torch.nn.functional import max_pool2d

from reindrive.geometry import Camera, invert, transform
from reindrive.geometry.camera import NEAR_M
from reindrive.scene import Scene, Shot
from reindrive.scene.labels import BOX_EDGES, area, inside_image, projected_edges, spanned

CLASSES = ("car", "van", "truck", "bus", "pedestrian", "cyclist", "motorcycle", "bicycle", "cone", "other")
MARKS = ("road", "crossing", "line", "road edge", "box front", "box back", "box side")
AREAS = ("road", "island", "crossing")
MARK_COLOURS = ((90, 90, 90), (200, 160, 60), (255, 255, 255), (255, 0, 255), (255, 0, 0), (0, 255, 0), (0, 200, 255))
MARK_PLANE, LIDAR_PLANE, PLANES = 10, 11, 12
FAR_M = 120.0
ROWS_PER_STROKE = 128
"""A line is one pixel wide for each so many rows."""
EDGE_MARKS = [4 if min(edge) >= 4 else 5 if max(edge) < 4 else 6 for edge in BOX_EDGES.tolist()]
Array = NDArray[np.floating]


@dataclass(frozen=True, eq=False)
class Layout:
    """T frames of V cameras. In a stacked one, every tensor has one more axis in front."""

    planes: Tensor
    """uint8 [T, V, 12, H, W]."""
    ego_from_pixel: Tensor
    """[V, 3, 3]: from a pixel's (u, v, 1) to the direction of its ray."""
    previous_from_ego: Tensor
    """[T, 4, 4]: each frame's pose in the frame before it; the identity at the start of a log."""

    @staticmethod
    def of(scene: Scene, shots: Sequence[Shot], depths_m: Sequence[Tensor]) -> "Layout":
        """`depths_m` is each shot's [T, H, W] as `render_points` gives it."""
        frames = torch.tensor(shots[0].frames)
        return Layout(
            torch.stack([_planes(scene, shot, depth) for shot, depth in zip(shots, depths_m, strict=True)], dim=1),
            torch.stack([ego_from_pixel(shot.camera) for shot in shots]),
            invert(scene.world_from_ego[(frames - 1).clamp(min=0)]) @ scene.world_from_ego[frames],
        )

    @staticmethod
    def stacked(layouts: Sequence["Layout"]) -> "Layout":
        return Layout(*map(torch.stack, zip(*(vars(layout).values() for layout in layouts), strict=True)))

    def frames(self, first: int, end: int) -> "Layout":
        planes, poses = self.planes[..., first:end, :, :, :, :], self.previous_from_ego[..., first:end, :, :]
        return Layout(planes, self.ego_from_pixel, poses)

    def at_rest(self) -> "Layout":
        """With the identity for every pose."""
        identity = torch.eye(4, device=self.planes.device).expand_as(self.previous_from_ego)
        return replace(self, previous_from_ego=identity)

    def without(self, names: Collection[str]) -> "Layout":
        """With nothing of the `boxes`, the `map` or the `lidar`."""
        if not names:
            return self
        kept = torch.full((PLANES, 1, 1), 255, dtype=torch.uint8)
        kept[:MARK_PLANE] *= "boxes" not in names
        kept[MARK_PLANE] = 0b0001111 * ("map" not in names) | 0b1110000 * ("boxes" not in names)
        kept[LIDAR_PLANE] *= "lidar" not in names
        return replace(self, planes=self.planes & kept.to(self.planes.device))

    def to(self, device: torch.device) -> "Layout":
        return Layout(*(tensor.to(device) for tensor in vars(self).values()))


def class_of(category: str) -> int:
    return CLASSES.index(category if category in CLASSES else "bus" if category == "tram" else "other")


def ego_from_pixel(camera: Camera) -> Tensor:
    intrinsics = torch.tensor([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    return camera.ego_from_camera[:3, :3] @ intrinsics.inverse()


def nearness(depth_m: Tensor) -> Tensor:
    """uint8: 255 at a metre, falling with the logarithm to 1 at `FAR_M` and beyond; 0 for an infinite depth."""
    return ((255 - 254 * depth_m.clamp(1, FAR_M).log() / math.log(FAR_M)).round() * depth_m.isfinite()).byte()


def marks(planes: Tensor) -> Tensor:
    """bool [..., 7, H, W], in the order of `MARKS`."""
    bits = torch.arange(len(MARKS), dtype=torch.uint8, device=planes.device)[:, None, None]
    return (planes[..., MARK_PLANE, None, :, :] >> bits & 1).bool()


def panacea_channels(planes: Tensor, ego_from_pixels: Tensor) -> Tensor:
    """[..., 19, H, W] in 0..1: each class's depth, 3 of box outlines, 3 of the road map, and the ray's direction."""
    (height, width), drawn = planes.shape[-2:], marks(planes)
    v, u = torch.meshgrid(*(torch.arange(n, device=planes.device) + 0.5 for n in (height, width)), indexing="ij")
    rays = (ego_from_pixels[..., None, None] * torch.stack([u, v, torch.ones_like(u)])).sum(-3)
    rays = (rays / rays.norm(dim=-3, keepdim=True) / 2 + 0.5).expand(*planes.shape[:-3], 3, height, width)
    return torch.cat([planes[..., :MARK_PLANE, :, :] / 255, drawn[..., 4:, :, :], drawn[..., 1:4, :, :], rays], dim=-3)


def frozendrive_channels(planes: Tensor) -> Tensor:
    """[..., 15, H, W] in 0..1: 4 masks of the map, a mask for each class, and the LiDAR's nearness."""
    masks = [marks(planes)[..., :4, :, :], planes[..., :MARK_PLANE, :, :] > 0]
    return torch.cat([*masks, planes[..., LIDAR_PLANE:, :, :] / 255], dim=-3)


def layout_picture(planes: Tensor, under: Tensor | None = None) -> Tensor:
    """uint8 [..., H, W, 3], for people: the marks over the images `under`, or over the depths."""
    if under is None:
        boxes = planes[..., :MARK_PLANE, :, :].amax(-3)
        under = torch.stack([planes[..., LIDAR_PLANE, :, :] // 2] * 2 + [boxes], dim=-1)
    picture = under.float()
    for number, (drawn, colour) in enumerate(zip(marks(planes).unbind(-3), MARK_COLOURS, strict=True)):
        picture = picture.lerp(picture.new_tensor(colour), drawn[..., None] * (0.3 if number < 2 else 1.0))
    return picture.round().byte()


def _planes(scene: Scene, shot: Shot, depth_m: Tensor) -> Tensor:
    camera, camera_from_world = shot.camera, scene.camera_from_world(shot.camera_name, shot.frames)
    planes = np.zeros((len(shot.frames), PLANES, camera.height, camera.width), np.uint8)
    edges, shown = projected_edges(scene, shot)
    in_view = area(inside_image(spanned(edges, shown), camera)) > 0
    centres = transform(camera_from_world, shot.stacked(scene.actors)[1][..., :3, 3])
    near, classes = nearness(centres[..., 2]).tolist(), [class_of(actor.category) for actor in scene.actors]
    for frame, plane in enumerate(planes):
        sheets = _Sheets(camera)
        _draw_map(sheets, scene, camera_from_world[frame].numpy())
        for actor in sorted(in_view[frame].nonzero()[:, 0].tolist(), key=near[frame].__getitem__):
            ends, which = edges[frame, actor].numpy(), shown[frame, actor].numpy()
            corners = ends[which].reshape(-1, 2)
            sheets.fill(classes[actor], corners[ConvexHull(corners, qhull_options="QJ").vertices], near[frame][actor])
            for edge in np.flatnonzero(which):
                sheets.line(MARK_PLANE + EDGE_MARKS[edge], ends[edge])
        for number, (image, _) in sheets.drawn.items():
            plane[min(number, MARK_PLANE)] |= np.asarray(image) << max(number - MARK_PLANE, 0)
    points = nearness(depth_m)
    # A pixel between the beams takes its nearest neighbour's depth.
    planes[:, LIDAR_PLANE] = points.where(points > 0, max_pool2d(points.float(), 3, 1, 1).byte()).numpy()
    return torch.from_numpy(planes)


class _Sheets:
    """One image for each class, and after those one for each mark, made when it is first drawn on."""

    def __init__(self, camera: Camera) -> None:
        self.camera, self.drawn = camera, dict[int, tuple[Image.Image, ImageDraw.ImageDraw]]()

    def fill(self, sheet: int, corners: Array, value: int = 1) -> None:
        self._pen(sheet).polygon(np.floor(corners).ravel().tolist(), fill=value)

    def line(self, sheet: int, ends: Array) -> None:
        width = max(self.camera.height // ROWS_PER_STROKE, 1)
        self._pen(sheet).line(np.floor(ends).ravel().tolist(), fill=1, width=width)

    def _pen(self, sheet: int) -> ImageDraw.ImageDraw:
        if sheet not in self.drawn:
            image = Image.new("L", (self.camera.width, self.camera.height))
            self.drawn[sheet] = image, ImageDraw.Draw(image)
        return self.drawn[sheet][1]


def _draw_map(sheets: _Sheets, scene: Scene, camera_from_world: Array) -> None:
    def seen(shapes: Sequence[Tensor]) -> list[Array]:
        placed = (shape.numpy() @ camera_from_world[:3, :3].T + camera_from_world[:3, 3] for shape in shapes)
        return [points for points in placed if points[:, 2].max() > NEAR_M and points[:, 2].min() < FAR_M]

    def pixels(points: Array) -> Array:
        camera = sheets.camera
        return points[..., :2] / points[..., 2:] * (camera.fx, camera.fy) + (camera.cx, camera.cy)

    areas = [(kind, _closed(area)) for kind in AREAS for area in seen(scene.map_areas.get(kind, ()))]
    # Largest first, so that an island cuts its road, and a road within that island is drawn again.
    for kind, outline in sorted(areas, key=lambda entry: -np.linalg.norm(np.ptp(entry[1], axis=0))):
        sheets.fill(MARK_PLANE + (kind == "crossing"), pixels(_in_front(outline).reshape(-1, 3)), int(kind != "island"))
    size = (sheets.camera.width, sheets.camera.height)
    for mark, lines in ((2, seen(scene.map_lines)), (3, [outline for kind, outline in areas if kind != "crossing"])):
        segments = np.concatenate([np.zeros((0, 2, 3)), *map(_in_front, lines)])
        ends = pixels(segments[segments[..., 2].min(1) < FAR_M])
        for segment in ends[((ends.max(1) >= 0) & (ends.min(1) < size)).all(1)]:
            sheets.line(MARK_PLANE + mark, segment)


def _closed(polygon: Array) -> Array:
    return np.concatenate([polygon, polygon[:1]])


def _in_front(line: Array) -> Array:
    """The segments [S, 2, 3] of a polyline in a camera's frame, cut where they pass the lens."""
    ends = np.stack([line[:-1], line[1:]], axis=1)
    ends = ends[ends[..., 2].max(1) > NEAR_M]
    behind = (NEAR_M - ends[..., 2:]).clip(min=0)
    return ends + (ends[:, ::-1] - ends) * behind / np.abs(ends[:, ::-1, 2:] - ends[..., 2:]).clip(min=1e-9)
