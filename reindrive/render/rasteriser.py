"""A tiled rasteriser of Gaussians in plain torch, with gsplat's conventions and thresholds.

A pixel is `sum_i value_i * alpha_i * prod_{j < i} (1 - alpha_j)` over the Gaussians from near to far, where
`alpha = opacity * exp(-d' inverse(covariance) d / 2)` at its offset d from the projected centre.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import normalize, threshold

NEAR_M = 0.5
BLUR_PX2 = 0.1
"""Added to each projected variance. It is about that of a pixel's own square; the usual 0.3 blurs small pictures."""
MIN_ALPHA, MAX_ALPHA, MIN_TRANSMITTANCE = 1 / 255, 0.999, 1e-4
BEYOND_VIEW = 0.15
"""The projection is linearised no further outside the image than this share of its side."""
SMALL_AREA_PX = 100
"""Gaussians that cover less on average are drawn in tiles of 4 pixels a side, and others in tiles of 8."""
BLENDED_AT_ONCE = {"cpu": 2**19}
"""Pairs of a pixel and a Gaussian. On a CPU they stay in the cache."""
NOTHING = -30.0
"""A logarithm of alpha that draws nothing."""


def project(
    means: Tensor, rotations: Tensor, scales: Tensor, camera_from_world: Tensor, lens: Tensor, size: tuple[int, int]
) -> tuple[Tensor, Tensor]:
    """Each Gaussian in each camera: [B, C, N, 5] as its centre u, v and covariance uu, uv, vv; and its depth."""
    turn = camera_from_world[..., :3, :3]
    centres = torch.einsum("bcij,bnj->bcni", turn, means) + camera_from_world[:, :, None, :3, 3]
    axes = torch.einsum("bcij,bnjk->bcnik", turn, _matrices(rotations) * scales[..., None, :])
    depth, focal, middle = centres[..., 2:].clamp(min=NEAR_M), lens[:, :, None, :2], lens[:, :, None, 2:]
    pixel, sides = centres[..., :2] / depth * focal + middle, means.new_tensor(size[::-1])
    slope = (pixel.clamp(-BEYOND_VIEW * sides, (1 + BEYOND_VIEW) * sides) - middle) / focal
    u, v = ((axes[..., :2, :] - slope[..., None] * axes[..., 2:, :]) * (focal / depth)[..., None]).unbind(-2)
    covariance = torch.stack([(u * u).sum(-1) + BLUR_PX2, (u * v).sum(-1), (v * v).sum(-1) + BLUR_PX2], dim=-1)
    return torch.cat([pixel, covariance], dim=-1), centres[..., 2]


def rasterise(ellipses: Tensor, opacities: Tensor, depth: Tensor, values: Tensor, size: tuple[int, int]) -> Tensor:
    """Blend `values` [I, N, D] into I images [I, H, W, D]. The other inputs are [I, N, ...], as `project` gives them.

    Tiles that hold about as many Gaussians are padded to one length and blended together.
    """
    images, count = depth.shape
    drawn, first, last = _in_view(ellipses.detach().flatten(0, 1), opacities.detach().flatten(), depth.detach(), size)
    tile = 4 if (last - first + 1).prod(1).sum() <= SMALL_AREA_PX * len(drawn) else 8
    rows, columns = (math.ceil(side / tile) for side in size)
    listed, lengths = _tile_lists(drawn // count, first // tile, last // tile, (images, rows, columns))
    u, v, uu, uv, vv = ellipses.flatten(0, 1).index_select(0, drawn).unbind(1)
    scale = -0.5 / (uu * vv - uv * uv).clamp(min=BLUR_PX2**2)
    shapes = torch.stack([u, v, scale * vv, -2 * scale * uv, scale * uu, opacities.flatten()[drawn].log()])
    values, starts = values.flatten(0, 1).index_select(0, drawn), lengths.cumsum(0) - lengths
    order, blended = [drawn[:0]], [values[:0, None].expand(-1, tile * tile, -1)]
    for tiles, length in _batches(lengths, tile):
        places = torch.arange(length, device=depth.device)
        which = listed[(starts[tiles, None] + places).clamp(max=len(listed) - 1)].flatten()
        centres = (torch.stack([tiles % columns, tiles // columns % rows]) + 0.5) * tile
        own = shapes.index_select(1, which).unflatten(1, (-1, length))
        weights = _weights(own, centres, places >= lengths[tiles, None], tile)
        blended.append(weights @ values.index_select(0, which).unflatten(0, (-1, length)))
        order.append(tiles)
    canvas = values.new_zeros(len(lengths), tile * tile, values.shape[1])
    canvas = canvas.index_copy(0, torch.cat(order), torch.cat(blended)).view(images, rows, columns, tile, tile, -1)
    return canvas.transpose(2, 3).reshape(images, rows * tile, columns * tile, -1)[:, : size[0], : size[1]]


def _matrices(quaternions: Tensor) -> Tensor:
    w, x, y, z = normalize(quaternions, dim=-1).unbind(-1)
    entries = [
        *(0.5 - y * y - z * z, x * y - w * z, x * z + w * y),
        *(x * y + w * z, 0.5 - x * x - z * z, y * z - w * x),
        *(x * z - w * y, y * z + w * x, 0.5 - x * x - y * y),
    ]
    return 2 * torch.stack(entries, dim=-1).unflatten(-1, (3, 3))


def _in_view(ellipses: Tensor, opacities: Tensor, depth: Tensor, size: tuple[int, int]) -> tuple[Tensor, ...]:
    """The Gaussians that reach a pixel, nearest first, and the first and last column and row [M, 2] that they reach."""
    reach = (2 * (opacities / MIN_ALPHA).log().clamp(min=0)[:, None] * ellipses[:, 2::2]).sqrt()
    first = (ellipses[:, :2] - reach - 0.5).ceil().clamp(min=0)
    last = (ellipses[:, :2] + reach - 0.5).floor().minimum(ellipses.new_tensor(size[::-1]) - 1)
    drawn = ((first <= last).all(1) & (opacities > MIN_ALPHA)).nonzero()[:, 0]
    drawn = drawn[depth.flatten()[drawn].argsort(stable=True)]
    return drawn, first[drawn].long(), last[drawn].long()


def _tile_lists(image: Tensor, first: Tensor, last: Tensor, grid: tuple[int, int, int]) -> tuple[Tensor, Tensor]:
    """Every tile's Gaussians, one tile after another and still nearest first; and how many each tile has."""
    (images, rows, columns), (wide, tall) = grid, (last - first + 1).unbind(1)
    counts = wide * tall
    owner = torch.repeat_interleave(counts)
    place, across = torch.arange(len(owner), device=owner.device) - (counts.cumsum(0) - counts)[owner], wide[owner]
    corner = (image * rows + first[:, 1]) * columns + first[:, 0]
    tiles = (corner[owner] + place + place // across * (columns - across)).int()
    return owner[tiles.argsort(stable=True)], tiles.bincount(minlength=images * rows * columns)


def _batches(lengths: Tensor, tile: int) -> Iterator[tuple[Tensor, int]]:
    """Tiles that are not empty, and a length that holds the list of each."""
    rungs, tiles = (2 * lengths.clamp(min=8).double().log2()).ceil().where(lengths > 0, 0).sort()
    rungs, counts = rungs.unique_consecutive(return_counts=True)
    for rung, alike in zip(rungs.tolist(), tiles.split(counts.tolist()), strict=True):
        if rung:
            length = math.ceil(2 ** (rung / 2))
            at_once = BLENDED_AT_ONCE.get(lengths.device.type, 2**27) // (length * tile * tile)
            yield from ((part, length) for part in alike.split(max(at_once, 1)))


def _weights(shapes: Tensor, centres: Tensor, padding: Tensor, tile: int) -> Tensor:
    """[tiles, pixels, K]. The logarithm of alpha is a quadratic in the pixel, so one product gives it for a tile."""
    u, v, a, b, c, log_opacity = shapes
    du, dv = centres[0, :, None] - u, centres[1, :, None] - v
    slope_u, slope_v = 2 * a * du + b * dv, 2 * c * dv + b * du
    level = (log_opacity + (slope_u * du + slope_v * dv) / 2).masked_fill(padding, -1e9)
    offsets = torch.arange(tile, dtype=u.dtype, device=u.device) + (1 - tile) / 2
    y, x = torch.cartesian_prod(offsets, offsets).unbind(1)
    powers = torch.stack([x * x, x * y, y * y, x, y, torch.ones_like(x)], dim=1)
    log_alpha = torch.bmm(powers.expand(len(u), -1, -1), torch.stack([a, b, c, slope_u, slope_v, level], dim=1))
    alpha = threshold(log_alpha.clamp(NOTHING, math.log(MAX_ALPHA)).exp(), MIN_ALPHA, 0)
    passed = 1 - alpha
    return threshold(passed.cumprod(-1), MIN_TRANSMITTANCE, 0) * alpha / passed
