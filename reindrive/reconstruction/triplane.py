"""The volume branch. Three planes of queries gather image features, and each voxel decodes a Gaussian from its three.

Pixels give Gaussians only on what the cameras saw. These can also stand behind it and beside it.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample

from reindrive.geometry import transform
from reindrive.reconstruction.unet import HEAD_WIDTH
from reindrive.render.rasteriser import NEAR_M

PILLAR = 4
"""The points through the volume from which each query looks."""
BEHIND, BELOW_M = 0.25, 4.0
"""The volume reaches this share of its length behind the anchoring camera, and this far below it."""


class DeformableAttention(nn.Module):
    """Each query reads S maps near its P reference points, at offsets and with weights that it chooses itself."""

    def __init__(self, width: int, source_width: int, points: int) -> None:
        super().__init__()
        self.heads, self.norm = width // HEAD_WIDTH, nn.LayerNorm(width)
        self.choose = nn.Linear(width, self.heads * points * 3)
        self.value = nn.Sequential(nn.LayerNorm(source_width), nn.Linear(source_width, width))
        self.mix = nn.Linear(width, width)
        nn.init.zeros_(self.choose.weight)
        nn.init.normal_(self.choose.bias)

    def forward(self, queries: Tensor, maps: Tensor, references: Tensor, seen: Tensor) -> Tensor:
        """Queries [B, Q, C]; maps [B, S, h, w, C']; references [B, S, Q, P, 2] in -1..1; `seen` [B, S, Q, P]."""
        batch, sources, rows, columns, _ = maps.shape
        chosen = self.choose(self.norm(queries)).float().unflatten(-1, (self.heads, -1, 3)).transpose(1, 2)[:, None]
        places = references[:, :, None] + chosen[..., :2] * references.new_tensor([2 / columns, 2 / rows])
        scores = chosen[..., 2].masked_fill(~seen[:, :, None], -1e4)
        weights = (scores - scores.logsumexp((1, 4), keepdim=True)).exp() * seen[:, :, None]
        values = self.value(maps).float().movedim(-1, 2).reshape(-1, HEAD_WIDTH, rows, columns)
        sampled = grid_sample(values, places.flatten(0, 2), align_corners=False).unflatten(0, (batch, sources, -1))
        return self.mix((sampled * weights[:, :, :, None]).sum((1, 5)).flatten(1, 2).mT)


class Layer(nn.Module):
    def __init__(self, width: int, image_width: int) -> None:
        super().__init__()
        self.to_images = DeformableAttention(width, image_width, PILLAR)
        self.to_planes = DeformableAttention(width, width, 3 * PILLAR)
        self.feed = mlp(width, width)


class Triplane(nn.Module):
    """In the anchoring camera's frame. The planes xz, xy and zy lie one below another in one map, `cells` wide."""

    def __init__(
        self, cells: int, levels: int, extent_m: float, width: int, layers: int, image_width: int, outputs: int
    ) -> None:
        super().__init__()
        self.counts, self.cell_m = (cells, levels, cells), extent_m / cells
        self.corner = (-extent_m / 2, BELOW_M - levels * self.cell_m, -BEHIND * extent_m)
        self.queries = nn.Parameter(0.2 * torch.randn((cells + 2 * levels) * cells, width))
        self.lift = nn.Linear(image_width, width)
        self.layers = nn.ModuleList(Layer(width, image_width) for _ in range(layers))
        self.decode = mlp(width, outputs)
        x, y, z = (torch.arange(count) + 0.5 for count in self.counts)
        across, up = ((torch.arange(PILLAR) + 0.5) / PILLAR * count for count in (cells, levels))
        pillars = [
            torch.cartesian_prod(z, x, up)[:, [1, 2, 0]],
            torch.cartesian_prod(y, x, across)[:, [1, 0, 2]],
            torch.cartesian_prod(y, z, across)[:, [2, 0, 1]],
        ]
        self.pillars = nn.Buffer(torch.cat(pillars).view(-1, PILLAR, 3), persistent=False)
        self.voxels = nn.Buffer(self._in_metres(torch.cartesian_prod(y, z, x)[:, [2, 0, 1]]), persistent=False)

    def forward(self, maps: Tensor, points: Tensor, present: Tensor, references: Tensor, seen: Tensor) -> Tensor:
        """The values [B, voxels, outputs], from image features [B, V, h, w, C] and what `look` gave for those views.

        The features are also placed on the planes by their `points` [B, V, h, w, 3], where `present`.
        """
        cells, levels, _ = self.counts
        queries = self.queries + self._placed(self.lift(maps).float().flatten(1, 3), points.flatten(1, 3), present)
        own = 2 * self._on_map(self.pillars).flatten(1, 2) / references.new_tensor([cells, cells + 2 * levels]) - 1
        own = own.expand(len(maps), 1, -1, -1, -1)
        everywhere = torch.ones_like(own[..., 0], dtype=torch.bool)
        for layer in self.layers.children():
            assert isinstance(layer, Layer)
            queries = queries + layer.to_images(queries, maps, references, seen)
            queries = queries + layer.to_planes(queries, queries.unflatten(1, (1, -1, cells)), own, everywhere)
            queries = queries + layer.feed(queries)
        xz, xy, zy = queries.unflatten(1, (-1, cells)).split([cells, levels, levels], dim=1)
        return self.decode((xz[:, None] + xy[:, :, None] + zy[:, :, :, None]).flatten(1, 3))

    def look(self, camera_from_anchor: Tensor, intrinsics: Tensor, size: torch.Size) -> tuple[Tensor, Tensor]:
        """Where the pillars' points fall in each view [B, V, Q, P, 2], in -1..1, and whether that is inside it."""
        points = transform(camera_from_anchor, self._in_metres(self.pillars.flatten(0, 1)))
        focal, middle = intrinsics[:, :, None].split(2, dim=-1)
        pixels = points[..., :2] / points[..., 2:].clamp(min=NEAR_M) * focal + middle
        places = 2 * pixels / pixels.new_tensor(size[::-1]) - 1
        seen = (points[..., 2] > NEAR_M) & (places.abs() < 1).all(-1)
        return places.clamp(-2, 2).unflatten(2, (-1, PILLAR)), seen.unflatten(2, (-1, PILLAR))

    def _placed(self, features: Tensor, points: Tensor, present: Tensor) -> Tensor:
        """The mean of the features [B, N, C] over each cell of the planes."""
        counts, grid = points.new_tensor(self.counts), (points - points.new_tensor(self.corner)) / self.cell_m
        inside = (present.flatten(1) & ((grid >= 0) & (grid < counts)).all(-1))[..., None]
        column, row = self._on_map(grid.floor() * inside).long().unbind(-1)
        weighted = (torch.cat([features, torch.ones_like(features[..., :1])], -1) * inside).repeat_interleave(3, dim=1)
        index = (row * self.counts[0] + column).flatten(1)[..., None].expand_as(weighted)
        sums = weighted.new_zeros(len(points), len(self.queries), weighted.shape[2]).scatter_add(1, index, weighted)
        return sums[..., :-1] / sums[..., -1:].clamp(min=1)

    def _on_map(self, grid: Tensor) -> Tensor:
        """From places [..., 3] in cells to the column and row [..., 3, 2] of each in the three planes."""
        (cells, levels, _), (x, y, z) = self.counts, grid.unbind(-1)
        return torch.stack([x, z, x, cells + y, z, cells + levels + y], dim=-1).unflatten(-1, (3, 2))

    def _in_metres(self, grid: Tensor) -> Tensor:
        return grid * self.cell_m + grid.new_tensor(self.corner)


def mlp(width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.SiLU(), nn.Linear(2 * width, outputs))
