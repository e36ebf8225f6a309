"""Small operations on crops [3, h, w] in 0..1, from which damage and harmless changes of look are made."""

import io
import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from PIL import Image
from torch import Generator, Tensor
from torch.nn.functional import affine_grid, grid_sample, interpolate
from torchvision.transforms.v2.functional import gaussian_blur

from reindrive.media import from_pil, jpeg_bytes

T = TypeVar("T")
Change = Callable[[Tensor, float, Generator], Tensor]
"""From a crop, a strength in 0..1 and a generator to a crop."""


def as_float(crop: Tensor) -> Tensor:
    return crop.permute(2, 0, 1) / 255


def as_bytes(crop: Tensor) -> Tensor:
    return (crop.clamp(0, 1) * 255).round().byte().permute(1, 2, 0).contiguous()


def between(low: float, high: float, dice: Generator) -> float:
    return low + (high - low) * float(torch.rand((), generator=dice))


def one_of(choices: Sequence[T], dice: Generator) -> T:
    return choices[int(torch.randint(len(choices), (), generator=dice))]


def direction(dice: Generator) -> Tensor:
    angle = between(0, 2 * math.pi, dice)
    return torch.tensor([math.cos(angle), math.sin(angle)])


def side_px(crop: Tensor) -> float:
    return math.sqrt(crop.shape[1] * crop.shape[2])


def positions(crop: Tensor) -> Tensor:
    """[h, w, 2]: each pixel's x and y, from -0.5 to 0.5."""
    return affine_grid(torch.eye(2, 3)[None], [1, *crop.shape], align_corners=False)[0] / 2


def field(crop: Tensor, channels: int, cells: float, dice: Generator) -> Tensor:
    """Smooth noise [channels, h, w] of about unit deviation, with `cells` bumps along each side."""
    count = max(round(cells), 2)
    return interpolate(torch.randn(1, channels, count, count, generator=dice), crop.shape[1:], mode="bicubic")[0]


def spot(crop: Tensor, radius: float, dice: Generator, reach: float = 0.22) -> Tensor:
    """A soft, ragged mask [1, h, w] within `reach` of the middle. Both lengths are shares of the crop's sides."""
    distance = (positions(crop) - between(0, reach, dice) * direction(dice)).norm(dim=-1)
    return torch.sigmoid((1 + 0.2 * field(crop, 1, 5, dice) - distance / radius) * between(5, 16, dice))


def displaced(crop: Tensor, offsets: Tensor, padding: str = "border") -> Tensor:
    """Copies [K, 3, h, w] of the crop, read at `offsets` [K, h or 1, w or 1, 2], in shares of its sides."""
    grid = 2 * (positions(crop) + offsets)
    return grid_sample(crop.expand(len(grid), -1, -1, -1), grid, "bicubic", padding, align_corners=False)


def blurred(crop: Tensor, sigma_px: float) -> Tensor:
    for axis in (0, 1):
        kernel = [1, 1]
        kernel[axis] = 2 * min(math.ceil(2.5 * sigma_px), crop.shape[2 - axis] - 1) + 1
        crop = gaussian_blur(crop, kernel, [max(sigma_px, 0.01)])
    return crop


def stretched(crop: Tensor, about: Tensor, amount: float) -> Tensor:
    return crop + amount * (crop - about)


def scaled(crop: Tensor, size: Sequence[int], mode: str = "bicubic") -> Tensor:
    return interpolate(crop[None], [max(side, 2) for side in size], mode=mode, antialias=True)[0]


def rescaled(crop: Tensor, scale: float, mode: str = "bicubic") -> Tensor:
    """Shrunk and enlarged again."""
    return scaled(scaled(crop, [round(scale * side) for side in crop.shape[1:]], mode), crop.shape[1:], mode)


def compressed(crop: Tensor, quality: int) -> Tensor:
    return as_float(from_pil(Image.open(io.BytesIO(jpeg_bytes(as_bytes(crop), quality)))))


def erased(crop: Tensor) -> Tensor:
    """What lies around the vehicle, drawn in from the crop's edges."""
    x, y = (positions(crop) + 0.5).unbind(-1)
    edges = blurred(crop, 0.02 * side_px(crop))
    across, down = edges[:, :, :1].lerp(edges[:, :, -1:], x), edges[:, :1].lerp(edges[:, -1:], y)
    return down.lerp(across, y * (1 - y) / (x * (1 - x) + y * (1 - y)))


def rolled(crop: Tensor, degrees: float, padding: str = "reflection") -> Tensor:
    if degrees % 90 == 0:
        return crop.rot90(int(degrees // 90), (1, 2))
    size, angle = torch.tensor([crop.shape[2], crop.shape[1]]), math.radians(degrees)
    turn = torch.tensor([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    at = positions(crop)
    return displaced(crop, ((at * size) @ turn / size - at)[None], padding)[0]
