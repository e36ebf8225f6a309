"""The pinhole camera, and the lens whose images are straightened to fit it."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

NEAR_M = 0.1
OVERHANG_PX = 2
"""How far a straightened image may reach past the recorded one, repeating its edge."""


@dataclass(frozen=True, eq=False)
class Camera:
    """Looks along z, with x right and y down. Pixel (0, 0) covers coordinates 0 to 1, so its centre is at 0.5."""

    height: int
    width: int
    fx: float
    fy: float
    cx: float
    cy: float
    ego_from_camera: Tensor

    def project(self, points: Tensor) -> Tensor:
        """Camera-frame points [..., 3] to pixel coordinates [..., 2]; meaningful only in front of the camera."""
        x, y, z = points.unbind(-1)
        return torch.stack([x / z * self.fx + self.cx, y / z * self.fy + self.cy], dim=-1)

    def rays(self) -> Tensor:
        """[H, W, 3]: the point at depth 1 behind each pixel's centre."""
        x, y = (torch.arange(self.width) + 0.5 - self.cx), (torch.arange(self.height)[:, None] + 0.5 - self.cy)
        return torch.stack(torch.broadcast_tensors(x / self.fx, y / self.fy, torch.ones(1)), dim=-1)

    def locate(self, points: Tensor, margin_px: int = 0) -> tuple[Tensor, Tensor, Tensor]:
        """The index, pixel row and pixel column of those camera-frame points [N, 3] that are in view."""
        u, v = self.project(points).unbind(-1)
        inside = (u >= -margin_px) & (u < self.width + margin_px) & (v >= -margin_px) & (v < self.height + margin_px)
        index = (inside & (points[:, 2] > NEAR_M)).nonzero()[:, 0]
        return index, v[index].floor().long(), u[index].floor().long()

    def fitted(self, height: int, width: int) -> "Camera":
        """The camera whose image is this one's, scaled to cover the size and cropped at the centre."""
        scale = max(height / self.height, width / self.width)
        return replace(
            self,
            height=height,
            width=width,
            fx=self.fx * scale,
            fy=self.fy * scale,
            cx=(self.cx - self.width / 2) * scale + width / 2,
            cy=(self.cy - self.height / 2) * scale + height / 2,
        )


@dataclass(frozen=True)
class Lens:
    """A camera's intrinsics as recorded, with OpenCV's radial and tangential distortion."""

    height: int
    width: int
    fx: float
    fy: float
    cx: float
    cy: float
    k1: float = 0
    k2: float = 0
    p1: float = 0
    p2: float = 0
    k3: float = 0

    def __post_init__(self) -> None:
        if not (min(self.height, self.width, self.fx, self.fy) > 0 and all(map(math.isfinite, vars(self).values()))):
            raise ValueError("a camera's size and focal length must be above 0, and all its values finite")

    @property
    def distorts(self) -> bool:
        return any((self.k1, self.k2, self.p1, self.p2, self.k3))

    def project(self, x: Tensor, y: Tensor) -> Tensor:
        """Where the ray (x, y, 1) lands in the recorded image, as [..., 2]."""
        r2 = x * x + y * y
        radial = 1 + r2 * (self.k1 + r2 * (self.k2 + r2 * self.k3))
        bent_x = x * radial + 2 * self.p1 * x * y + self.p2 * (r2 + 2 * x * x)
        bent_y = y * radial + 2 * self.p2 * x * y + self.p1 * (r2 + 2 * y * y)
        return torch.stack([bent_x * self.fx + self.cx, bent_y * self.fy + self.cy], dim=-1)

    def pinhole(self, ego_from_camera: Tensor) -> Camera:
        """The camera of the straightened image: the same, but zoomed in if the image would have empty edges."""
        size = torch.tensor([self.width, self.height])
        u, v = torch.linspace(0, self.width, 33), torch.linspace(0, self.height, 33)[:, None]
        for zoom in (1.005**step for step in range(140)):
            fx, fy = self.fx * zoom, self.fy * zoom
            landed = self.project((u - self.cx) / fx, (v - self.cy) / fy)
            unfolded = (landed[..., 0].diff(dim=1) > 0).all() and (landed[..., 1].diff(dim=0) > 0).all()
            if unfolded and ((landed - size / 2).abs() <= size / 2 + OVERHANG_PX).all():
                return Camera(self.height, self.width, fx, fy, self.cx, self.cy, ego_from_camera)
        raise ValueError("a camera's distortion is too strong to straighten")

    def undistort(self, image: Tensor) -> Tensor:
        """The uint8 image [H, W, 3] that `pinhole` would have taken."""
        planes = image.permute(2, 0, 1)[None].float()
        straight = grid_sample(planes, _sampling_grid(self), padding_mode="border", align_corners=False)
        return straight[0].round_().byte().permute(1, 2, 0).contiguous()


@lru_cache(maxsize=8)
def _sampling_grid(lens: Lens) -> Tensor:
    camera = lens.pinhole(torch.eye(4))
    x = (torch.arange(lens.width) + 0.5 - camera.cx) / camera.fx
    y = (torch.arange(lens.height)[:, None] + 0.5 - camera.cy) / camera.fy
    return lens.project(x, y)[None] / torch.tensor([lens.width / 2, lens.height / 2]) - 1
