"""Which latent cells of which video earned the reward."""

from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from reindrive.generators.base import LatentGrid
from reindrive.render.units import Units
from reindrive.reward.compose import standardised
from reindrive.reward.pairwise import Verdict


@dataclass(frozen=True, eq=False)
class Credit:
    advantage: Tensor
    """[N, 1, T', H', W']."""
    background: Tensor
    """bool [T', H', W']: the cells that no unit covers."""

    @property
    def tied(self) -> bool:
        """No video is preferred anywhere."""
        return not self.advantage.any()

    def informative(self, count: int) -> tuple[list[int], "Credit"]:
        """The `count` videos whose advantages are largest, and the credit centred on them alone."""
        members = self.advantage.square().flatten(1).sum(1).argsort(descending=True, stable=True)[:count]
        # Uncentred, the winners among them would outweigh the losers, and teach the policy its own samples.
        return sorted(members.tolist()), replace(self, advantage=self.advantage - self.advantage[members].mean(0))


def credit(verdict: Verdict | Tensor, grid: LatentGrid, cells: torch.Size, by: Literal["unit", "video"]) -> Credit:
    """By video, all cells share the video's advantage. By unit, a cell gets that of the units covering it, or 0.

    Scores are standardised: thresholded win rates average under 0.5, so raw they would push away from every sample.
    """
    if isinstance(verdict, Tensor):
        return Credit(_everywhere(verdict, cells), torch.zeros(cells, dtype=torch.bool))
    units = verdict.units
    covered, latent_frame = coverage(units, grid.cell_px, cells[1:]), grid.latent_frame(units.frame)
    area = torch.zeros(cells).index_add_(0, latent_frame, covered)
    if by == "video":
        return Credit(_everywhere(verdict.per_video, cells), area == 0)
    in_frame = latent_frame[:, None] == torch.arange(cells[0])
    earned = torch.einsum("mnt,mhw->nthw", standardised(verdict.scores)[:, :, None] * in_frame[:, None], covered)
    return Credit((earned / area.clamp(min=1e-6))[:, None], area == 0)


def coverage(units: Units, cell_px: int, shape: torch.Size) -> Tensor:
    """[M, H', W']: the share of each cell that lies in each unit's window."""
    edges = [[[rows.start, rows.stop], [columns.start, columns.stop]] for _, rows, columns in units.windows()]
    spans = torch.tensor(edges).view(-1, 2, 2, 1) / cell_px
    rows, columns = ((spans[:, axis] - torch.arange(count)).clamp(0, 1).diff(dim=1) for axis, count in enumerate(shape))
    return rows.mT * columns


def _everywhere(scores: Tensor, cells: torch.Size) -> Tensor:
    return standardised(scores).view(-1, 1, 1, 1, 1).expand(-1, 1, *cells)
