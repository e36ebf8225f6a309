"""`reindrive judge`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from reindrive.config.console import progress, say
from reindrive.config.seeds import digest, seeded
from reindrive.media import from_pil
from reindrive.render.units import squared
from reindrive.reward.hardening import hardened, hardened_pairs, ladder_pairs
from reindrive.reward.judge import Architecture, Judge
from reindrive.reward.triplet_store import RUNGS, load_triplets
from reindrive.training import Run, SupervisedConfig, fit

ROWS_PER_PASS = 16


@dataclass(frozen=True, kw_only=True)
class JudgeConfig(SupervisedConfig):
    """Train a pairwise judge. The result is the folder OUTPUT, which `rl` takes as --judge."""

    triplets: str
    """A folder written by `reindrive triplets`."""
    architecture: Architecture = Architecture()
    harden: bool = True
    """Jitter each crop's look, and add overdone losers, so that RL cannot win by raising the contrast."""
    output: str = "runs/judge"
    steps: int = 600
    batch: int = 64
    micro_batch: int = 64
    learning_rate: float = 3e-4
    decay_share: float = 0.5


def train(config: JudgeConfig) -> dict[str, Any]:
    """Return `judge`, its folder, and `accuracy` on the validation split, overall and `by_pair` of rungs."""
    splits, manifest = load_triplets(Path(config.triplets).expanduser())
    run = Run(config, {"triplets": digest(manifest)})
    rungs = [rung for rung in RUNGS if rung in splits["train"].column_names]
    pairs = hardened_pairs(len(rungs)) if config.harden else ladder_pairs(len(rungs))
    torch.manual_seed(config.seed)
    judge = Judge(config.architecture).to(config.torch_device)

    def embed(split: str, indices: Sequence[int]) -> Tensor:
        crops = []
        for index in indices:
            row = splits[split][index]
            ladder = torch.stack([from_pil(row[rung]) for rung in rungs])
            if config.harden and split == "train":
                ladder = hardened(ladder, seeded(config.seed, "harden", index))
            crops.append(squared(ladder, config.architecture.crop_px))
        with config.autocast():
            return judge.embed(torch.cat(crops).to(config.torch_device)).unflatten(0, (len(crops), -1))

    @torch.no_grad()
    def embed_all(split: str) -> Tensor:
        parts = torch.arange(len(splits[split])).split(ROWS_PER_PASS)
        return torch.cat([embed(split, part.tolist()) for part in progress(parts, "Embedding crops")])

    def loss(indices: list[int], _: list[torch.Generator]) -> Tensor:
        features = embed("train", indices) if config.architecture.fine_tune else cached[indices]
        return -logsigmoid(judge.head(features)[:, pairs[0], pairs[1]]).mean()

    cached = embed_all("train")
    judge.head.mean.copy_(cached.mean((0, 1)))
    judge.head.deviation.copy_(cached.std((0, 1)) + 1e-6)
    run.start(judge)
    fit(run, config, len(cached), loss, "Judge")
    better, worse = ladder_pairs(len(rungs))
    with torch.no_grad():
        right = (judge.head(embed_all("validation"))[:, better, worse] > 0).float().mean(0).tolist()
    names = [f"{rungs[a]}>{rungs[b]}" for a, b in zip(better, worse, strict=True)]
    scores = {"accuracy": sum(right) / len(right), "by_pair": dict(zip(names, right, strict=True))}
    judge.save(run.folder, scores)
    say(f"Wrote {run.folder}: {scores['accuracy']:.1%} of held-out pairs are ranked right")
    return {"judge": str(run.folder), **scores}
