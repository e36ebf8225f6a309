"""Which point is nearest at each pixel."""

import torch
from torch import Tensor

from reindrive.geometry.camera import Camera

EMPTY = torch.iinfo(torch.int64).max


def z_buffer(camera: Camera, points: Tensor, radius_px: float) -> tuple[Tensor, Tensor]:
    """Draw camera-frame points [N, 3] as opaque discs about their pixels.

    Returns the nearest point's index [H, W] (-1 where none) and depth [H, W] (infinite where none).
    """
    pad, height, width = int(radius_px), camera.height, camera.width
    index, row, column = camera.locate(points, margin_px=pad)
    # Positive floats order as their bits do, so one integer minimum picks depth and index together, on any device.
    keys = points[index, 2].view(torch.int32).long() << 32 | index
    centres = keys.new_full((height + 2 * pad, width + 2 * pad), EMPTY)
    centres.view(-1).scatter_reduce_(0, (row + pad) * centres.shape[1] + column + pad, keys, "amin")
    # All discs are alike, so spreading the per-pixel winners equals drawing every point's disc.
    nearest = keys.new_full((height, width), EMPTY)
    for down in range(2 * pad + 1):
        for right in range(2 * pad + 1):
            if (down - pad) ** 2 + (right - pad) ** 2 <= radius_px**2:
                torch.minimum(nearest, centres[down : down + height, right : right + width], out=nearest)
    empty = nearest == EMPTY
    depth = (nearest >> 32).int().view(torch.float32)
    return (nearest & 0xFFFFFFFF).masked_fill(empty, -1), depth.masked_fill(empty, torch.inf)
