"""From the network's few thousand points to a closed skin of any density, which stays behind what was observed."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import Delaunay
from torch import Tensor
from torch.nn.functional import normalize

from reindrive.completion.clouds import area_vectors, nearest, spread_over
from reindrive.completion.network import TYPICAL_BOX, AdaPoinTr
from reindrive.completion.surfaces import resampled
from reindrive.config.seeds import seeded

WIDEST_GAP = 0.13
"""As a share of the vehicle's length. The skin spans narrower gaps, and follows wider hollows."""
FIT_WITHIN_M = 0.3
"""An observed point further from the skin is a stray, or a seat that was seen through a window."""
FIT_DEVIATIONS = 1.5
"""Fusion smears a surface. A shallower skin hides its colours, and a deeper one leaves gaps along the outline."""
FIT_POINTS, FIT_VERTICES = 4096, 3
MAX_POINTS = 300_000


@dataclass(frozen=True, eq=False)
class Shell:
    """A closed mesh in the box frame."""

    vertices: Tensor
    faces: Tensor
    inward: Tensor
    """[V, 3]: a unit vector at each vertex that lies under a coloured point, and zero elsewhere."""

    @staticmethod
    @torch.no_grad()
    def around(observed: Tensor, coloured: Tensor, size_m: Tensor, network: AdaPoinTr) -> "Shell":
        """The shell that `network` predicts from `observed` [N, 3], moved so as to pass under `coloured` [M, 3]."""
        sizes = network.architecture
        scale = sizes.scale(size_m)
        given = observed[resampled(len(observed), sizes.input_points, seeded("completion"))] * scale
        vertices = network(given[None].to(network.anchors.device))[1].cpu().view(-1, 3) / scale
        vertices = vertices.clamp(-size_m / 2, size_m / 2)  # or a wheel could sink into the road
        faces = outer_faces(vertices / size_m * torch.tensor(TYPICAL_BOX), WIDEST_GAP * TYPICAL_BOX[0])
        used, faces = faces.unique(return_inverse=True)
        vertices, covered = _fitted(vertices[used], coloured, size_m)
        return Shell(vertices, faces, -normalize(vertices / size_m**2) * covered[:, None])

    def points(self, spacing_m: float, clearance_m: float) -> Tensor:
        """Points about `spacing_m` apart, which stay `clearance_m` under the coloured ones."""
        triangles = (self.vertices + clearance_m * self.inward)[self.faces]
        count = int(area_vectors(triangles).norm(dim=1).sum() / spacing_m**2)
        return spread_over(triangles, min(max(count, 1), MAX_POINTS))[0]


def outer_faces(points: Tensor, widest_gap: float) -> Tensor:
    """[F, 3]: what is left of the Delaunay tetrahedra, once the outside has flowed in through every wide face."""
    cells = Delaunay(points.numpy(), qhull_options="QJ")
    outside = len(cells.simplices)
    faces = cells.simplices[:, [[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]]].reshape(-1, 3)
    own, beyond = np.arange(outside).repeat(4), np.where(cells.neighbors < 0, outside, cells.neighbors).ravel()
    corners = points.numpy()[faces]
    wide = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(1) > widest_gap
    passages = coo_array((np.ones(wide.sum()), (own[wide], beyond[wide])), shape=(outside + 1, outside + 1))
    region = connected_components(passages, directed=False)[1]
    flooded = region == region[outside]
    # A flood that gets inside leaves holes. The convex hull has none.
    leaked = flooded[cells.find_simplex(points.mean(0).numpy())]
    return torch.from_numpy(faces[beyond == outside if leaked else ~flooded[own] & flooded[beyond]]).long()


def _fitted(vertices: Tensor, coloured: Tensor, size_m: Tensor) -> tuple[Tensor, Tensor]:
    """The vertices, moved toward or from the centre to lie just under the coloured points, and which have any."""
    if not len(coloured):
        return vertices, torch.zeros(len(vertices), dtype=torch.bool)
    coloured = coloured[resampled(len(coloured), min(len(coloured), FIT_POINTS), seeded("fit"))]
    skin, paint = vertices / size_m, coloured / size_m
    near = nearest(normalize(paint)[None], normalize(skin)[None], FIT_VERTICES)[0]
    above_m = (paint.norm(dim=1, keepdim=True) / skin.norm(dim=1)[near] - 1) * vertices.norm(dim=1)[near]
    on_skin = above_m.abs() < FIT_WITHIN_M
    near, above_m = near[on_skin], above_m[on_skin]
    counts = near.bincount(minlength=len(vertices))
    mean = torch.zeros(len(vertices)).index_add(0, near, above_m) / counts.clamp(min=1)
    variance = torch.zeros(len(vertices)).index_add(0, near, (above_m - mean[near]) ** 2) / counts.clamp(min=1)
    return vertices + normalize(vertices) * (mean - FIT_DEVIATIONS * variance.sqrt())[:, None], counts > 0
