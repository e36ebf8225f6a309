"""What the network reads: the images that neighbouring cameras took at one moment, with their poses and depth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from reindrive.config.errors import UserError
from reindrive.logs import count_frames, open_scene
from reindrive.logs.synthetic import read_unswept
from reindrive.reconstruction.depth import CLOSEST_M, FAR_M, LIDAR, cameras_with_depth, measure_depth
from reindrive.render.gaussians import Splats, Viewpoints
from reindrive.scene import Scene, Shot
from reindrive.scene.scene import SYNTHETIC

COVERED = 0.5
"""The opacity from which a rendered pixel shows something."""


@dataclass(frozen=True, eq=False)
class Views:
    """B moments of V cameras. The first camera anchors the reconstruction."""

    rgb: Tensor
    """uint8 [B, V, H, W, 3]."""
    depth_m: Tensor
    """[B, V, H, W]."""
    measured: Tensor
    """bool [B, V, H, W]: the depth is no guess."""
    present: Tensor
    """bool [B, V, H, W]: false in the holes of a rendered view, and in a view that only pads a small rig."""
    world_from_camera: Tensor
    """[B, V, 4, 4]."""
    intrinsics: Tensor
    """[B, V, 4]: fx, fy, cx and cy."""

    @staticmethod
    def recorded(scene: Scene, shots: Sequence[Shot], depth: str, device: torch.device) -> "Views":
        """One moment for each frame of the shots. `device` is for a depth model; the result is on the CPU."""
        views: list[Views] = []
        for shot in shots:
            depth_m, measured = measure_depth(scene, shot, depth, device)
            if not views and not measured.any():  # its whole image would lie at the sky's distance, and never move
                raise UserError(
                    f"depth {depth} gives none for camera {shot.camera_name} of {scene.source}; use another."
                )
            poses, intrinsics = poses_of(scene, shot)
            view = Views(shot.recorded_video(scene), depth_m, measured, torch.ones_like(measured), poses, intrinsics)
            views.append(view.map(lambda part: part[:, None]))
        return Views.join(views, dim=1)

    @staticmethod
    def rendered(splats: Splats, viewpoints: Viewpoints) -> "Views":
        present = splats.opacity > COVERED
        depth_m = splats.depth_m.where(present, FAR_M).clamp(CLOSEST_M, FAR_M)
        return Views(
            to_bytes(splats.rgb), depth_m, present, present, viewpoints.world_from_camera, viewpoints.intrinsics
        )

    @staticmethod
    def join(parts: Sequence["Views"], dim: int = 0) -> "Views":
        return Views(*(torch.cat(column, dim) for column in zip(*(vars(p).values() for p in parts), strict=True)))

    def map(self, change: Callable[[Tensor], Tensor]) -> "Views":
        return Views(*map(change, vars(self).values()))

    def __getitem__(self, which: object) -> "Views":
        return self.map(lambda part: part[which])  # type: ignore[index]

    def __len__(self) -> int:
        return len(self.rgb)

    def to(self, device: torch.device) -> "Views":
        return self.map(lambda part: part.to(device))

    @property
    def viewpoints(self) -> Viewpoints:
        return Viewpoints(self.world_from_camera, self.intrinsics, *self.depth_m.shape[-2:])

    def rays(self) -> Tensor:
        """[B, V, H, W, 3]: the point at depth 1 behind each pixel's centre, in its own camera's frame."""
        fx, fy, cx, cy = self.intrinsics[..., None, None, :].unbind(-1)
        rows, columns = (torch.arange(side, device=fx.device) + 0.5 for side in self.depth_m.shape[-2:])
        return torch.stack(torch.broadcast_tensors((columns - cx) / fx, (rows[:, None] - cy) / fy, fx / fx), dim=-1)


def to_bytes(shares: Tensor) -> Tensor:
    return (255 * shares.clamp(0, 1)).round().byte()


def poses_of(scene: Scene, shot: Shot) -> tuple[Tensor, Tensor]:
    """`world_from_camera` [T, 4, 4] and the intrinsics [T, 4]."""
    camera, poses = shot.camera, scene.world_from_camera(shot.camera_name, shot.frames)
    return poses, torch.tensor([camera.fx, camera.fy, camera.cx, camera.cy]).expand(len(poses), 4)


def open_recording(source: str, depth: str) -> Scene:
    """A scene that has images, with LiDAR or without."""
    if source.startswith(SYNTHETIC) and depth.lower() != LIDAR:
        return read_unswept(source)
    scene = open_scene(source, partial=True)
    if "images" in scene.missing:
        count_frames(source, needs_lidar=False)  # refuses it
    return scene


def neighbours(scene: Scene, camera: str, count: int, depth: str) -> list[str]:
    """`camera`, then those that look most nearly its way."""
    if camera not in (usable := cameras_with_depth(scene, depth)):
        raise UserError(f"camera {camera} of {scene.source} has no depth maps; add them, or choose another depth.")
    axes = {name: scene.cameras[name].ego_from_camera[:3, 2] for name in usable}
    return sorted(usable, key=lambda name: (name != camera, -round(float(axes[name] @ axes[camera]), 4)))[:count]


def source_shots(scene: Scene, shot: Shot, count: int, depth: str) -> list[Shot]:
    """Of a shot's camera and its neighbours. They keep what the shot crops away, which a moved camera may see."""
    whole = scene.cameras[shot.camera_name]
    size = [round(side * shot.camera.fx / whole.fx) for side in (whole.height, whole.width)]
    names = neighbours(scene, shot.camera_name, count, depth)
    return [Shot(name, scene.cameras[name].fitted(*size), shot.frames) for name in names]
