"""One split of stored triplets as a judge reads it. A frozen backbone embeds each crop once, ever."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from reindrive import __version__
from reindrive.config.compute import Compute
from reindrive.config.console import progress
from reindrive.config.errors import reading
from reindrive.config.files import digest_of, staged
from reindrive.config.ranks import join_ranks
from reindrive.config.seeds import digest, seeded
from reindrive.media import from_pil
from reindrive.render.units import squared
from reindrive.reward.hardening import Ordering, hardened
from reindrive.reward.judge import Judge
from reindrive.reward.triplet_store import RUNGS

ROWS_PER_PASS, ROWS_PER_FILE = 16, 256


@dataclass(frozen=True)
class Ladders:
    folder: Path
    rows: Any
    """A `datasets.Dataset`."""
    harden: bool
    seed: int

    @property
    def rungs(self) -> list[str]:
        return [rung for rung in RUNGS if rung in self.rows.column_names]

    @property
    def ordering(self) -> Ordering:
        count = len(self.rungs)
        return Ordering.of_hardened(count, self.rungs.index("best")) if self.harden else Ordering.of_ladder(count)

    def crops(self, index: int, side_px: int) -> Tensor:
        """[K, 3, side, side]."""
        row = self.rows[index]
        ladder = [from_pil(row[rung]) for rung in self.rungs]
        if self.harden:
            ladder = hardened(ladder, self.rungs.index("best"), seeded(self.seed, "harden", index))
        return torch.cat([squared(crop[None], side_px) for crop in ladder])

    def embed(self, indices: Sequence[int], judge: Judge, compute: Compute) -> Tensor:
        """[rows, K, F]."""
        crops = torch.stack([self.crops(index, judge.architecture.crop_px) for index in indices])
        with compute.autocast():
            return judge.embed(crops.flatten(0, 1).to(compute.torch_device)).unflatten(0, crops.shape[:2])

    def embed_all(self, judge: Judge, compute: Compute) -> Tensor:
        """Ranks share the work, and each gets the whole."""
        architecture, ranks = judge.architecture, join_ranks(compute.torch_device)
        weights = digest_of(architecture.backbone.removeprefix("local-dir:"))
        read = (replace(architecture, hidden=1), weights, compute.dtype, self.seed if self.harden else None)
        key = digest(__version__, self.rows._fingerprint, *read)
        parts = [
            self._cached(self.folder / "features" / f"{key}-{first}.safetensors", first, judge, compute)
            for first in progress(ranks.share(range(0, len(self.rows), ROWS_PER_FILE)), "Embedding crops")
        ]
        return torch.cat(ranks.joined(parts)).to(compute.torch_device)

    @torch.no_grad()
    def _cached(self, file: Path, first: int, judge: Judge, compute: Compute) -> Tensor:
        """Published, frozen weights give the same features to every run, so they are kept beside the triplets."""
        if file.is_file():
            with reading(file, "Delete it, and it will be made again.", SafetensorError):
                return load_file(file)["features"]
        rows = torch.arange(first, min(first + ROWS_PER_FILE, len(self.rows)))
        features = torch.cat([self.embed(few.tolist(), judge, compute).cpu() for few in rows.split(ROWS_PER_PASS)])
        if not judge.architecture.stores_backbone and os.access(self.folder, os.W_OK):
            with staged(file) as new:
                save_file({"features": features}, new)
        return features
