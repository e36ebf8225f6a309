"""The pinhole camera."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

NEAR_M = 0.1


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
