"""Pseudo-images: a scene's points as opaque discs on black."""

from dataclasses import dataclass

import torch
from torch import Tensor

from reindrive.geometry import transform, z_buffer
from reindrive.scene import Scene, Shot
from reindrive.scene.scene import POINT_RADIUS

NOBODY = -1
MIN_BOX_FILL = 0.15
"""An actor that fills less of its own 2D box is only glimpsed through gaps in what hides it."""


@dataclass(frozen=True, eq=False)
class Rendering:
    rgb: Tensor
    """uint8 [T, H, W, 3]."""
    depth_m: Tensor
    """[T, H, W], infinite where no point lands."""
    actor: Tensor
    """int32 [T, H, W]: an index into the scene's actors, or `NOBODY`."""

    def visible_boxes(self, actors: int) -> Tensor:
        """[T, actors, 4] as left, top, right, bottom in pixels; all zero where an actor is not visible."""
        frame, row, column = (self.actor != NOBODY).nonzero().unbind(1)
        slot = frame * actors + self.actor[frame, row, column]
        edges = torch.stack([-column, -row, column + 1, row + 1], dim=1)
        boxes = edges.new_zeros(len(self.actor) * actors, 4)
        boxes.scatter_reduce_(0, slot[:, None].expand(-1, 4), edges, "amax", include_self=False).abs_()
        filled = slot.bincount(minlength=len(boxes)) >= MIN_BOX_FILL * (boxes[:, 2:] - boxes[:, :2]).prod(1)
        return (boxes * filled[:, None]).view(len(self.actor), actors, 4).float()


def render_points(scene: Scene, shot: Shot, device: torch.device | str = "cpu") -> Rendering:
    """Render on `device`; the result is on the CPU."""
    static_xyz, static_rgb = scene.static.xyz.to(device), scene.static.rgb.to(device)
    radius_px = POINT_RADIUS * min(shot.camera.height, shot.camera.width)
    frames = []
    for frame in shot.frames:
        xyz = [transform(scene.camera_from_world(shot.camera_name, frame).to(device), static_xyz)]
        rgb, owners = [static_rgb], [NOBODY]
        for actor, which, points in scene.actor_points_at(shot.camera_name, frame):
            xyz.append(points.to(device))
            rgb.append(scene.actors[actor].points.rgb[which].to(device))
            owners.append(actor)
        index, depth = z_buffer(shot.camera, torch.cat(xyz), radius_px)
        # An empty pixel's index of -1 reads the black row at the end, and falls in the first, static, cloud.
        colour = torch.cat([*rgb, static_rgb.new_zeros(1, 3)])[index]
        cloud = torch.bucketize(index, index.new_tensor([len(part) for part in xyz]).cumsum(0), right=True)
        frames.append((colour.cpu(), depth.cpu(), index.new_tensor(owners).int()[cloud].cpu()))
    return Rendering(*(torch.stack(column) for column in zip(*frames, strict=True)))
