"""`reindrive judge`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from reindrive.config.command import several
from reindrive.config.console import say
from reindrive.config.errors import UserError
from reindrive.config.seeds import digest
from reindrive.reward.calibration import accuracy, calibration_error, fit_temperature
from reindrive.reward.crop_features import Ladders
from reindrive.reward.hardening import Ordering
from reindrive.reward.judge import Architecture, Judge
from reindrive.reward.triplet_store import load_triplets
from reindrive.training import Run, SupervisedConfig, fit

TIE_WEIGHT = 4
"""A row has about a quarter as many ties as wins."""


@dataclass(frozen=True, kw_only=True)
class JudgeConfig(SupervisedConfig):
    """Train a pairwise judge. The result is the folder OUTPUT, which `rl` and `score` take as --judge."""

    triplets: tuple[str, ...] | str = several("One or more folders written by `reindrive triplets`.")
    architecture: Architecture = Architecture()
    harden: bool = True
    """Teach the judge that contrast and sharpness win nothing, and that a roll, shade or re-encode loses nothing."""
    output: str = "runs/judge"
    steps: int = 600
    batch: int = 64
    micro_batch: int = 64
    learning_rate: float = 3e-4
    decay_share: float = 0.5


def train(config: JudgeConfig) -> dict[str, Any]:
    """Return `judge`, its folder, its `temperature`, and on the validation splits `accuracy`, overall and `by_pair`
    of rungs, and `calibration_error`."""
    names = [config.triplets] if isinstance(config.triplets, str) else config.triplets
    stored = {folder: load_triplets(folder) for folder in (Path(name).expanduser() for name in names)}
    if not stored:
        raise UserError("triplets is empty; give a folder written by `reindrive triplets`.")
    training, validation = (
        [Ladders(folder, splits[split], config.harden, config.seed) for folder, (splits, _) in stored.items()]
        for split in ("train", "validation")
    )
    run = Run(config, {"triplets": digest(*(manifest for _, manifest in stored.values()))})
    torch.manual_seed(config.seed)
    judge = Judge(config.architecture).to(config.torch_device)
    cached = [ladders.embed_all(judge, config) for ladders in training]
    examples = [(number, row) for number, features in enumerate(cached) for row in range(len(features))]

    def loss(indices: list[int], _: list[torch.Generator]) -> Tensor:
        losses = []
        for number, ladders in enumerate(training):
            if rows := [examples[index][1] for index in indices if examples[index][0] == number]:
                features = ladders.embed(rows, judge, config) if config.architecture.fine_tune else cached[number][rows]
                losses.append(pair_loss(judge.head(features), ladders.ordering))
        return torch.cat(losses).mean()

    deviation, mean = torch.std_mean(torch.cat([features.flatten(0, 1) for features in cached]), dim=0)
    judge.head.mean.copy_(mean)
    judge.head.deviation.copy_(deviation + 1e-6)
    with run:
        run.start(judge)
        fit(run, config, len(examples), loss, "Judge")
        scores = _calibrate(judge, validation, config)
        run.ranks.on_main(lambda: judge.save(run.folder, scores))
    say(f"Wrote {run.folder}: {scores['accuracy']:.1%} of held-out pairs are ranked right")
    return {"judge": str(run.folder), **scores}


def pair_loss(logits: Tensor, ordering: Ordering) -> Tensor:
    """From logits [rows, K, K] to each row's log loss: a win should have probability 1, and a tie 0.5."""
    ties = ordering.ties * TIE_WEIGHT
    first, second = torch.tensor(ordering.wins + ties).T
    target = logits.new_tensor([1.0] * len(ordering.wins) + [0.5] * len(ties)).expand(len(logits), -1)
    return binary_cross_entropy_with_logits(logits[:, first, second], target, reduction="none").mean(1)


@torch.no_grad()
def _calibrate(judge: Judge, validation: list[Ladders], config: JudgeConfig) -> dict[str, Any]:
    """Scale the head to fit the held-out ladders, as they are stored, and score it on them."""
    by_pair: dict[str, list[Tensor]] = {}
    for ladders in (replace(ladders, harden=False) for ladders in validation):
        logits = judge.head(ladders.embed_all(judge, config))
        for better, worse in ladders.ordering.wins:
            by_pair.setdefault(f"{ladders.rungs[better]}>{ladders.rungs[worse]}", []).append(logits[:, better, worse])
    logits = torch.cat([part for parts in by_pair.values() for part in parts])
    temperature = fit_temperature(logits)
    judge.head.cool(temperature)
    return {
        "accuracy": accuracy(logits),
        "by_pair": {name: accuracy(torch.cat(parts)) for name, parts in by_pair.items()},
        "temperature": temperature,
        "calibration_error": calibration_error(logits / temperature),
    }
