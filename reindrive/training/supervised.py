"""The supervised loop, shared by the VAE, the generator and the judge."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from reindrive.config.errors import require_at_least
from reindrive.config.seeds import epoch_order, seeded
from reindrive.training.config import RunConfig
from reindrive.training.run import Run

Loss = Callable[[list[int], list[torch.Generator]], Tensor]
"""From the indices of some examples, and a generator for each, to their mean loss."""


@dataclass(frozen=True, kw_only=True)
class SupervisedConfig(RunConfig):
    batch: int = 8
    """Examples per optimiser step, over all ranks."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, batch=self.batch)


def fit(run: Run, config: SupervisedConfig, examples: int, loss: Loss, label: str) -> None:
    """Minimise `loss` over shuffled passes through `examples` items."""

    def share_of_loss(positions: Sequence[int]) -> Tensor:
        generators = [seeded(config.seed, "example", position) for position in positions]
        return loss(epoch_order(examples, positions, config.seed, "order"), generators) * len(positions) / config.batch

    for step in run.steps(label):
        own = run.ranks.share(range((step - 1) * config.batch, step * config.batch))
        parts = [own[first : first + config.micro_batch] for first in range(0, len(own), config.micro_batch)]
        run.update([partial(share_of_loss, part) for part in parts], filler=partial(share_of_loss, range(1)))
