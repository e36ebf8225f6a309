"""One training run: its folder, optimiser step, logs, checkpoints and resume."""

import os
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn

from reindrive.config.compute import Compute
from reindrive.config.console import progress, say
from reindrive.config.errors import UserError, require_at_least, require_positive
from reindrive.training.checkpoint import checkpoints_in, load_checkpoint, save_checkpoint
from reindrive.training.settings import check_folder, record_settings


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
    warmup_steps: int = 0
    """Steps over which the learning rate rises from zero."""
    decay_share: float = 0.0
    """The last share of the steps, over which the learning rate falls to zero."""
    max_grad_norm: float = 1.0
    """Gradients are clipped to this norm."""
    checkpoint_every: int = 500
    """Steps between checkpoints."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, steps=self.steps, checkpoint_every=self.checkpoint_every)
        require_at_least(0, warmup_steps=self.warmup_steps, decay_share=self.decay_share)
        require_positive(learning_rate=self.learning_rate, max_grad_norm=self.max_grad_norm)


class Run:
    """Build it first, to check the folder; `start` it once the weights exist; then loop over `steps`.

    `inputs` names digests of the data, so that a run is not resumed on other data under the same file name.
    """

    def __init__(self, config: RunConfig, inputs: dict[str, str] | None = None) -> None:
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            raise UserError("training runs in one process; launch it without torchrun or accelerate launch.")
        self.config, self.folder, self.inputs = config, Path(config.output).expanduser(), inputs or {}
        self.step = 0
        """The number of updates made."""
        self.history: dict[str, list[tuple[int, float]]] = {}
        self.notes: dict[str, Any] = {}
        """JSON values that a trainer needs back when it resumes."""
        self._began = time.monotonic()
        check_folder(self.folder, config, self.inputs)
        for newest in checkpoints_in(self.folder / "checkpoints")[-1:]:
            if (done := int(newest.name.removeprefix("step-"))) > config.steps:
                raise UserError(f"{self.folder} is already at step {done}; use --steps {done} or another --output.")

    @property
    def seconds(self) -> float:
        """Wall time, with that of the runs that this one resumes."""
        return time.monotonic() - self._began

    def claim_folder(self) -> None:
        """Write `config.yaml`, after which the folder belongs to these settings."""
        record_settings(self.folder, self.config, self.inputs)

    def start(self, model: nn.Module, also_saved: dict[str, Tensor] | None = None) -> None:
        """Train those parameters of `model` that require a gradient, from the newest checkpoint if there is one."""
        from accelerate import Accelerator
        from torch.utils.tensorboard import SummaryWriter

        trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        self._parameters, self._saved = list(trained.values()), {**trained, **(also_saved or {})}
        # Compute places the weights and sets the autocast. Accelerate's mixed precision would also cast adapters.
        self.accelerator = Accelerator(mixed_precision="no", device_placement=False)
        self.optimizer = _optimizer(self.config, self._parameters)
        self.claim_folder()
        for newest in checkpoints_in(self.folder / "checkpoints")[-1:]:
            saved = load_checkpoint(newest, self._saved, self.optimizer)
            self.step, self.history, self.notes = saved["step"], saved["history"], saved["notes"]
            self._began -= saved["seconds"]
            say(f"Resuming {self.folder} at step {self.step}.")
        self._board = SummaryWriter(str(self.folder / "tensorboard"), purge_step=self.step + 1 if self.step else 0)

    def steps(self, label: str) -> Iterator[int]:
        """The remaining steps, counted from 1. Each is checkpointed, when due, after the loop's body has run."""
        try:
            for self.step in progress(range(self.step + 1, self.config.steps + 1), label):  # noqa: B020
                yield self.step
                if self.step % self.config.checkpoint_every == 0 or self.step == self.config.steps:
                    saved = {"step": self.step, "seconds": self.seconds, "history": self.history, "notes": self.notes}
                    save_checkpoint(self.folder / "checkpoints", saved, self._saved, self.optimizer)
        finally:
            self._board.close()

    def update(self, losses: Iterable[Tensor]) -> None:
        """One optimiser step on the sum of `losses`, each of which is backpropagated before the next is made."""
        total = 0.0
        for loss in losses:
            self.accelerator.backward(loss)
            total += loss.item()
        norm = self.accelerator.clip_grad_norm_(self._parameters, self.config.max_grad_norm)
        if not norm.isfinite():
            raise UserError(f"the gradient is not finite at step {self.step}; train again at a lower learning_rate.")
        for group in self.optimizer.param_groups:
            group["lr"] = self._learning_rate()
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.log({"train/loss": total, "train/grad_norm": float(norm)})

    def log(self, scalars: dict[str, float]) -> None:
        for name, value in scalars.items():
            self.history.setdefault(name, []).append((self.step, value))
            self._board.add_scalar(name, value, self.step)

    def _learning_rate(self) -> float:
        config = self.config
        rising = self.step / max(config.warmup_steps, 1)
        falling = (config.steps + 1 - self.step) / max(config.decay_share * config.steps, 1)
        return config.learning_rate * min(rising, falling, 1)


def _optimizer(config: RunConfig, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
    if config.optimizer == "adam":
        return torch.optim.Adam(parameters, config.learning_rate)
    from timm.optim import Muon

    return Muon(parameters, config.learning_rate, weight_decay=0.0, nesterov=True, adjust_lr_fn="match_rms_adamw")
