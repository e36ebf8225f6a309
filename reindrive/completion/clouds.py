"""Operations on point clouds [B, N, 3] and triangles [F, 3, 3], which AdaPoinTr leaves to CUDA extensions."""

import torch
from scipy.spatial import KDTree
from torch import Tensor

PLASTIC_NUMBER = 1.324717957244746


def take(values: Tensor, index: Tensor) -> Tensor:
    """From `values` [B, N, C], the rows `index` [B, ...], as [B, ..., C]."""
    first = torch.arange(len(values), device=values.device) * values.shape[1]
    return values.flatten(0, 1).index_select(0, (index.flatten(1) + first[:, None]).flatten()).view(*index.shape, -1)


@torch.no_grad()
def nearest(points: Tensor, among: Tensor, count: int) -> Tensor:
    """[B, N, count]: the index in `among` of each point's nearest neighbours."""
    if points.is_cpu and count == 1:  # several times faster there than all pairs
        found = [
            KDTree(b, balanced_tree=False).query(a)[1]
            for a, b in zip(points.numpy(force=True), among.numpy(force=True), strict=True)
        ]
        return torch.stack(list(map(torch.from_numpy, found)))[..., None]
    with torch.autocast(points.device.type, enabled=False):
        return torch.cdist(points, among).topk(count, largest=False, sorted=False).indices


@torch.no_grad()
def farthest_points(points: Tensor, count: int) -> Tensor:
    """[B, count]: indices, each of the point farthest from those before it. So every prefix is spread evenly too."""
    columns = points.mT.contiguous()
    chosen = [points.new_zeros(len(points), dtype=torch.long)]
    gap = torch.full_like(points[..., 0], torch.inf)
    for _ in range(count - 1):
        gap = torch.minimum(gap, (columns - take(points, chosen[-1][:, None]).mT).square().sum(1))
        chosen.append(gap.argmax(1))
    return torch.stack(chosen, dim=1)


def distances(points: Tensor, among: Tensor) -> Tensor:
    """[B, N]: from each point to the nearest of `among`."""
    return (points - take(among, nearest(points, among, 1)[..., 0])).norm(dim=-1)


def chamfer(one: Tensor, other: Tensor) -> Tensor:
    """[B]: L1 Chamfer distance, the mean of the two directions' mean Euclidean distance to the nearest point."""
    return (distances(one, other).mean(1) + distances(other, one).mean(1)) / 2


def area_vectors(triangles: Tensor) -> Tensor:
    """[F, 3]: normals as long as their triangles are large."""
    return torch.linalg.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2


def spread_over(triangles: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Points [count, 3] and the triangle of each. A low-discrepancy sequence leaves fewer gaps than random draws."""
    number = torch.arange(count, dtype=torch.float64) + 0.5
    reached = area_vectors(triangles).norm(dim=1).double().cumsum(0)
    which = torch.searchsorted(reached, number / count * reached[-1])
    shares = (number[:, None] / torch.tensor([PLASTIC_NUMBER, PLASTIC_NUMBER**2])).frac().float()
    u, v = shares.where(shares.sum(1, keepdim=True) < 1, 1 - shares)[..., None].unbind(1)
    a, b, c = triangles[which].unbind(1)
    return a + u * (b - a) + v * (c - a), which
