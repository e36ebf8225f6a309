"""Colour, depth and opacity of 3D Gaussians, differentiable in all that describes them."""

from dataclasses import dataclass, replace
from importlib.util import find_spec

import torch
from torch import Tensor

from reindrive.geometry import invert
from reindrive.render.rasteriser import BLUR_PX2, NEAR_M, project, rasterise

MIN_NEARNESS = 1e-4
"""A pixel's blended inverse depth, per metre. Below this, its depth fades to 0."""


@dataclass(frozen=True, eq=False)
class Gaussians:
    """B sets of N."""

    means: Tensor
    """[B, N, 3]."""
    rotations: Tensor
    """[B, N, 4]: quaternions as w, x, y, z, of any length."""
    scales_m: Tensor
    """[B, N, 3]: the standard deviation along each axis."""
    opacities: Tensor
    """[B, N], in 0..1."""
    colours: Tensor
    """[B, N, 3]."""

    @staticmethod
    def join(*parts: "Gaussians") -> "Gaussians":
        return Gaussians(*(torch.cat(column, 1) for column in zip(*(vars(p).values() for p in parts), strict=True)))


@dataclass(frozen=True, eq=False)
class Viewpoints:
    """C pinhole cameras for each of B sets."""

    world_from_camera: Tensor
    """[B, C, 4, 4]."""
    intrinsics: Tensor
    """[B, C, 4]: fx, fy, cx and cy."""
    height: int
    width: int

    def moved(self, offset_m: Tensor) -> "Viewpoints":
        """By [B, 3] in the world."""
        poses = self.world_from_camera.clone()
        poses[..., :3, 3] += offset_m[:, None]
        return replace(self, world_from_camera=poses)


@dataclass(frozen=True, eq=False)
class Splats:
    rgb: Tensor
    """[B, C, H, W, 3], over black."""
    depth_m: Tensor
    """[B, C, H, W]: the harmonic mean of what covers the pixel, or 0. A little sky would swamp a plain mean."""
    opacity: Tensor
    """[B, C, H, W]."""


def render_gaussians(gaussians: Gaussians, viewpoints: Viewpoints) -> Splats:
    """With gsplat on a GPU where it is installed, and with the same arithmetic in torch everywhere else."""
    sums = (with_gsplat if gaussians.means.is_cuda and find_spec("gsplat") else with_torch)(gaussians, viewpoints)
    return Splats(sums[..., :-2], sums[..., -1] / sums[..., -2].clamp(min=MIN_NEARNESS), sums[..., -1])


def with_torch(gaussians: Gaussians, viewpoints: Viewpoints) -> Tensor:
    """[B, C, H, W, 5]: the blended colour, inverse depth and 1."""
    size, cameras = (viewpoints.height, viewpoints.width), (invert(viewpoints.world_from_camera), viewpoints.intrinsics)
    ellipses, depth = project(gaussians.means, gaussians.rotations, gaussians.scales_m, *cameras, size)
    values = torch.cat([_with_nearness(gaussians.colours, depth), torch.ones_like(depth[..., None])], dim=-1)
    opacities = gaussians.opacities[:, None] * (depth > NEAR_M)
    images = rasterise(ellipses.flatten(0, 1), opacities.flatten(0, 1), depth.flatten(0, 1), values.flatten(0, 1), size)
    return images.unflatten(0, depth.shape[:2])


def with_gsplat(gaussians: Gaussians, viewpoints: Viewpoints) -> Tensor:
    """As `with_torch`."""
    from gsplat import rasterization

    fx, fy, cx, cy = viewpoints.intrinsics.unbind(-1)
    zero, camera_from_world = torch.zeros_like(fx), invert(viewpoints.world_from_camera)
    depth = camera_from_world[:, :, 2, :3] @ gaussians.means.mT + camera_from_world[:, :, 2, 3:]
    blended, opacity, _ = rasterization(
        *vars(replace(gaussians, colours=_with_nearness(gaussians.colours, depth))).values(),
        viewmats=camera_from_world,
        Ks=torch.stack([fx, zero, cx, zero, fy, cy, zero, zero, zero + 1], dim=-1).unflatten(-1, (3, 3)),
        width=viewpoints.width,
        height=viewpoints.height,
        near_plane=NEAR_M,
        eps2d=BLUR_PX2,
        packed=False,
    )
    return torch.cat([blended, opacity], dim=-1)


def _with_nearness(colours: Tensor, depth: Tensor) -> Tensor:
    """[B, C, N, 4]."""
    return torch.cat([colours[:, None].expand(*depth.shape, -1), 1 / depth[..., None].clamp(min=NEAR_M)], dim=-1)
