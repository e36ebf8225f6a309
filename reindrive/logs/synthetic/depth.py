"""The exact depth that a camera of the synthetic world would measure."""

import torch
from torch import Tensor

from reindrive.logs.synthetic.raycast import cast
from reindrive.logs.synthetic.sensors import _actors, _pixel_rays, _street, _to_ground
from reindrive.scene import Scene, Shot


def true_depth(scene: Scene, shot: Shot) -> Tensor:
    """[T, H, W] along the camera's axis, through each pixel's centre; infinite in the sky."""
    street, camera, depths = _street(scene.source), shot.camera, []
    for frame in shot.frames:
        origin, directions = _pixel_rays(scene, camera, frame)
        bodies = street.buildings + street.trees + _actors(street, scene, frame)
        distance = cast(bodies, origin, directions, _to_ground(origin, directions))[0]
        depths.append(torch.from_numpy(distance).float().view(camera.height, camera.width))
    return torch.stack(depths) / camera.rays().norm(dim=-1)
