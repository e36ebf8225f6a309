"""Where the camera and every actor are in each frame of a shot. Labels hold no points, so they stay small."""

from dataclasses import dataclass

import torch
from torch import Tensor

from reindrive.geometry import Camera, box_corners, invert, transform
from reindrive.geometry.camera import NEAR_M
from reindrive.scene.clip import Shot
from reindrive.scene.scene import Scene

BOX_EDGES = torch.tensor([(corner, corner | bit) for corner in range(8) for bit in (1, 2, 4) if not corner & bit])


@dataclass(frozen=True, eq=False)
class Labels:
    """Of T frames and the edited scene's A actors, in the order of the condition's. 2D boxes are in pixels, as left,
    top, right and bottom, and all zero where there is none."""

    shot: Shot
    """The scene's frames, and the camera with its intrinsics at the video's size."""
    times_s: Tensor
    """[T], from the first frame."""
    world_from_ego: Tensor
    """[T, 4, 4]."""
    world_from_camera: Tensor
    """[T, 4, 4]."""
    actor_ids: tuple[str, ...]
    categories: tuple[str, ...]
    size_m: Tensor
    """[A, 3]: length, width and height."""
    world_from_box: Tensor
    """[T, A, 4, 4]."""
    projected_boxes: Tensor
    """[T, A, 4]: around the projected 3D box, whatever hides it. It may reach beyond the image."""
    visible_boxes: Tensor
    """[T, A, 4]: around the part of the actor that the camera sees."""
    visible_shares: Tensor
    """[T, A]: how much of the actor's outline within the image is not hidden."""
    map_lines: tuple[Tensor, ...]
    """Polylines [N, 3] in the world frame."""

    @staticmethod
    def of(scene: Scene, shot: Shot, visible_boxes: Tensor, visible_shares: Tensor) -> "Labels":
        size_m, world_from_box, _ = shot.stacked(scene.actors)
        return Labels(
            shot=shot,
            times_s=scene.times_s[shot.frames] - scene.times_s[shot.frames[0]],
            world_from_ego=scene.world_from_ego[shot.frames],
            world_from_camera=scene.world_from_camera(shot.camera_name, shot.frames),
            actor_ids=tuple(actor.id for actor in scene.actors),
            categories=tuple(actor.category for actor in scene.actors),
            size_m=size_m,
            world_from_box=world_from_box,
            projected_boxes=projected_boxes(scene, shot),
            visible_boxes=visible_boxes,
            visible_shares=visible_shares,
            map_lines=scene.map_lines,
        )

    @property
    def camera(self) -> Camera:
        return self.shot.camera


def projected_edges(scene: Scene, shot: Shot) -> tuple[Tensor, Tensor]:
    """The ends [T, A, 12, 2, 2] of the boxes' edges in pixels, and which edges [T, A, 12] are before the camera."""
    size_m, world_from_box, present = shot.stacked(scene.actors)
    camera_from_box = invert(scene.world_from_camera(shot.camera_name, shot.frames))[:, None] @ world_from_box
    ends = transform(camera_from_box, box_corners(torch.ones(3)) * size_m[:, None])[:, :, BOX_EDGES]
    # A corner behind the camera would project to the wrong side, so each edge is cut where it passes the lens.
    depth, other = ends[..., 2:], ends.flip(-2)
    cut = torch.where(depth < NEAR_M, ends.lerp(other, (NEAR_M - depth) / (other[..., 2:] - depth)), ends)
    return shot.camera.project(cut), (depth.amax((-2, -1)) >= NEAR_M) & present[..., None]


def spanned(edges: Tensor, shown: Tensor) -> Tensor:
    """The 2D boxes [T, A, 4] around `projected_edges`."""
    hidden = ~shown[..., None, None]
    low, high = edges.masked_fill(hidden, torch.inf).amin((2, 3)), edges.masked_fill(hidden, -torch.inf).amax((2, 3))
    return torch.cat([low, high], 2).masked_fill(~shown.any(2, keepdim=True), 0)


def projected_boxes(scene: Scene, shot: Shot) -> Tensor:
    """[T, A, 4]; zero where an actor is absent or wholly behind the camera."""
    return spanned(*projected_edges(scene, shot))


def inside_image(boxes: Tensor, camera: Camera) -> Tensor:
    return boxes.clamp(min=0).minimum(boxes.new_tensor([camera.width, camera.height] * 2))


def area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2]).clamp(min=0).prod(-1)
