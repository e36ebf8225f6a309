"""Pseudo-images: a scene's points as opaque discs on black."""

from dataclasses import dataclass

import torch
from torch import Tensor

from reindrive.geometry.zbuffer import Cloud, draw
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
    static, static_rgb = Cloud(scene.static.xyz.to(device)), scene.static.rgb.to(device)
    radius_px = POINT_RADIUS * min(shot.camera.height, shot.camera.width)
    size = (len(shot.frames), shot.camera.height, shot.camera.width)
    result = Rendering(torch.zeros(*size, 3, dtype=torch.uint8), torch.empty(size), torch.full(size, NOBODY).int())
    for place, frame in enumerate(shot.frames):
        placed = scene.actor_points_at(shot.camera_name, frame)
        moving = Cloud(torch.cat([torch.empty(0, 3), *(points for *_, points in placed)]).to(device))
        clouds = [(static, scene.camera_from_world(shot.camera_name, frame)), (moving, torch.eye(4))]
        index, result.depth_m[place] = draw(shot.camera, clouds, radius_px)
        if len(static):
            result.rgb[place] = static_rgb[index.clamp(0, len(static) - 1)] * (index >= 0)[..., None]
        if len(moving):
            index = index.cpu() - len(static)
            on_actor = (index >= 0).nonzero(as_tuple=True)
            rgb = torch.cat([scene.actors[actor].points.rgb[which] for actor, which, _ in placed])
            owners = torch.cat([torch.full((len(which),), actor, dtype=torch.int32) for actor, which, _ in placed])
            result.rgb[place][on_actor], result.actor[place][on_actor] = rgb[index[on_actor]], owners[index[on_actor]]
    return result
