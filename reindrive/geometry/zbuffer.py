"""Which point is nearest at each pixel, for clouds of tens of millions."""

import math
from collections.abc import Iterator
from itertools import groupby

import torch
from torch import Tensor

from reindrive.geometry.camera import NEAR_M, Camera

EMPTY = torch.iinfo(torch.int64).max
BLOCK = 4096
"""Consecutive points that are tested against the view as one."""
BLOCKS_PER_RUN = {"cpu": 32}
"""On a CPU, the work on a run stays in the cache. Elsewhere a run is as long as can be."""


class Canvas:
    """A camera's pixels, a margin as wide as a disc, and beyond that a rim that takes every point out of view."""

    def __init__(self, camera: Camera, radius_px: float) -> None:
        self.camera, self.radius_px, self.pad = camera, radius_px, int(radius_px) + 1
        self.height, self.width = camera.height + 2 * self.pad, camera.width + 2 * self.pad
        rows = [[camera.fx, 0, camera.cx + self.pad], [0, camera.fy, camera.cy + self.pad], [0, 0, 1]]
        self.intrinsics = torch.tensor(rows)

    def place(self, projection: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
        """The flat pixel and the depth [N] of points [3, N], under a [3, 4] projection onto the canvas."""
        u, v, depth = torch.addmm(projection[:, 3:], projection[:, :3], columns)
        column, row = u.div_(depth).clamp_(0, self.width - 1).int(), v.div_(depth).clamp_(0, self.height - 1).int()
        return column.add_(row, alpha=self.width).mul_(depth > NEAR_M).long(), depth

    def spread(self, centres: Tensor) -> Tensor:
        """From each flat pixel's least value to the least [H, W] within a disc of each of the camera's pixels.

        All discs are alike, so this equals drawing every point's disc. A disc is a stack of rows, which widen in turn.
        """
        pad, height, width = self.pad, self.camera.height, self.camera.width
        centres = centres.view(self.height, self.width)
        across, reach, least = centres[:, pad : pad + width].clone(), 0, None
        for down in sorted(range(1 - pad, pad), key=abs, reverse=True):
            while reach < int(math.sqrt(self.radius_px**2 - down**2)):
                reach += 1
                for first in (pad - reach, pad + reach):
                    torch.minimum(across, centres[:, first : first + width], out=across)
            rows = across[pad + down : pad + down + height]
            least = rows.clone() if least is None else torch.minimum(least, rows, out=least)
        assert least is not None
        return least

    def framed(self, image: Tensor, outside: float) -> Tensor:
        """An image [H, W, ...] of the camera's, to be read by flat pixel."""
        canvas = image.new_full((self.height, self.width, *image.shape[2:]), outside)
        canvas[self.pad : -self.pad, self.pad : -self.pad] = image
        return canvas.flatten(0, 1)


class Cloud:
    """Points laid out to be drawn many times. Those near in order should be near in space, as fusion leaves them."""

    def __init__(self, xyz: Tensor) -> None:
        self.columns = xyz.T.contiguous()
        self.blocks = math.ceil(len(xyz) / BLOCK)
        self.per_run = BLOCKS_PER_RUN.get(xyz.device.type, max(self.blocks, 1))
        self.bounds = None
        if self.blocks > BLOCKS_PER_RUN["cpu"]:  # a smaller cloud costs less to draw than to sort out
            whole = self.columns[:, : (self.blocks - 1) * BLOCK].unflatten(1, (-1, BLOCK)).aminmax(dim=2)
            last = self.columns[:, (self.blocks - 1) * BLOCK :].aminmax(dim=1, keepdim=True)
            low, high = (torch.cat(pair, dim=1) for pair in zip(whole, last, strict=True))
            self.bounds = (low + high) / 2, (high - low) / 2

    def __len__(self) -> int:
        return self.columns.shape[1]

    def placed(self, canvas: Canvas, camera_from_cloud: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """Each run of points that may be in view, with their flat pixels and depths."""
        projection = (canvas.intrinsics @ camera_from_cloud[:3]).to(self.columns.device)
        first = 0
        for in_view, blocks in groupby(self._in_view(canvas, projection)):
            stop = first + len(list(blocks))
            for start in range(first, stop if in_view else first, self.per_run):
                run = slice(start * BLOCK, min(min(start + self.per_run, stop) * BLOCK, len(self)))
                yield run, *canvas.place(projection, self.columns[:, run])
            first = stop

    def _in_view(self, canvas: Canvas, projection: Tensor) -> list[bool]:
        if self.bounds is None:
            return [True] * self.blocks
        (centres, halves), (u, v, depth) = self.bounds, projection
        sides = torch.stack([u, v, canvas.width * depth - u, canvas.height * depth - v, depth])
        return (sides[:, :3] @ centres + sides[:, :3].abs() @ halves + sides[:, 3:] > 0).all(0).tolist()


def draw(camera: Camera, clouds: list[tuple[Cloud, Tensor]], radius_px: float) -> tuple[Tensor, Tensor]:
    """Draw clouds, each with its `camera_from_cloud`, as opaque discs about their points' pixels.

    Returns the nearest point's index [H, W] into the clouds joined (-1 where none) and its depth (infinite where none).
    """
    canvas, device, before = Canvas(camera, radius_px), clouds[0][0].columns.device, 0
    centres = torch.full((canvas.height * canvas.width,), EMPTY, device=device)
    for cloud, camera_from_cloud in clouds:
        for run, pixel, depth in cloud.placed(canvas, camera_from_cloud):
            # Positive floats order as their bits do, so one integer minimum picks depth and index together.
            keys = torch.arange(before + run.start, before + run.stop, device=device)
            centres.scatter_reduce_(0, pixel, keys.add_(depth.view(torch.int32), alpha=2**32), "amin")
        before += len(cloud)
    nearest = canvas.spread(centres)
    empty = nearest == EMPTY
    depth = (nearest >> 32).int().view(torch.float32)
    return (nearest & 0xFFFFFFFF).masked_fill(empty, -1), depth.masked_fill(empty, torch.inf)


def z_buffer(camera: Camera, points: Tensor, radius_px: float) -> tuple[Tensor, Tensor]:
    """`draw` for one cloud [N, 3] in the camera's frame."""
    return draw(camera, [(Cloud(points), torch.eye(4))], radius_px)
