"""The settings that every trainer has."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import nn

from reindrive.config.compute import Compute
from reindrive.config.errors import UserError, require_at_least, require_positive
from reindrive.config.extras import require_extra
from reindrive.config.ranks import Ranks


@dataclass(frozen=True, kw_only=True)
class RunConfig(Compute):
    output: str
    """The run's folder. The same command with the same folder resumes."""
    steps: int
    """Optimiser steps. A larger number extends a finished run."""
    learning_rate: float
    """The step size."""
    seed: int = 0
    """Decides every random draw."""
    optimizer: Literal["adam", "muon"] = "adam"
    """Muon orthogonalises the update of each weight matrix, and trains small models in fewer steps."""
    adam_epsilon: float = 1e-8
    """Gradients well under this take smaller steps. At 1e-8, one that is only rounding error takes a whole step."""
    warmup_steps: int = 0
    """Steps over which the learning rate rises from zero."""
    decay_share: float = 0.0
    """The last share of the steps, over which the learning rate falls to zero."""
    max_grad_norm: float = 1.0
    """Gradients are clipped to this norm."""
    checkpoint_every: int = 500
    """Steps between checkpoints."""
    keep_checkpoints: int = 2
    """The newest so many are kept. The second stands in if the newest is damaged."""
    distributed: Literal["ddp", "deepspeed"] = "ddp"
    """How the ranks that torchrun or accelerate launch starts share the optimiser: each holds it whole, or ZeRO."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, steps=self.steps, checkpoint_every=self.checkpoint_every)
        require_at_least(2, keep_checkpoints=self.keep_checkpoints)
        require_at_least(0, warmup_steps=self.warmup_steps, decay_share=self.decay_share)
        require_positive(
            learning_rate=self.learning_rate, max_grad_norm=self.max_grad_norm, adam_epsilon=self.adam_epsilon
        )

    def require_back_end(self, ranks: Ranks) -> None:
        if self.distributed != "deepspeed":
            return
        require_extra("deepspeed", "--distributed deepspeed")
        if ranks.messages is None:
            raise UserError("deepspeed needs a launcher; start with `torchrun --nproc-per-node N -m reindrive ...`.")
        if self.optimizer != "adam":
            raise UserError("muon needs whole matrices, which ZeRO splits; use --optimizer adam or --distributed ddp.")

    def learning_rate_at(self, step: int) -> float:
        rising = step / max(self.warmup_steps, 1)
        falling = (self.steps + 1 - step) / max(self.decay_share * self.steps, 1)
        return self.learning_rate * min(rising, falling, 1)

    def build_optimizer(self, weights: list[nn.Parameter]) -> torch.optim.Optimizer:
        if self.optimizer == "adam":
            return torch.optim.Adam(weights, self.learning_rate, eps=self.adam_epsilon, fused=True)
        from timm.optim import Muon

        return Muon(weights, self.learning_rate, weight_decay=0.0, nesterov=True, adjust_lr_fn="match_rms_adamw")
