"""The supervised loop, shared by the VAE, the generator and the judge."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from reindrive.config.errors import require_at_least
from reindrive.config.seeds import epoch_order, seeded
from reindrive.training.run import Run, RunConfig

Loss = Callable[[list[int], list[torch.Generator]], Tensor]
"""From the indices of some examples, and a generator for each, to their mean loss."""


@dataclass(frozen=True, kw_only=True)
class SupervisedConfig(RunConfig):
    batch: int = 8
    """Examples per optimiser step."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, batch=self.batch)


def fit(run: Run, config: SupervisedConfig, examples: int, loss: Loss, label: str) -> None:
    """Minimise `loss` over shuffled passes through `examples` items."""

    def losses(step: int) -> Iterator[Tensor]:
        batch = range((step - 1) * config.batch, step * config.batch)
        for first in range(0, config.batch, config.micro_batch):
            part = batch[first : first + config.micro_batch]
            generators = [seeded(config.seed, "example", position) for position in part]
            yield loss(epoch_order(examples, part, config.seed, "order"), generators) * (len(part) / config.batch)

    for step in run.steps(label):
        run.update(losses(step))
