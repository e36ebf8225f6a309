"""What `sft` needs of each kind of generator."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

from torch import nn

from reindrive.config.command import several
from reindrive.logs import SCENES_HELP
from reindrive.scene import Clip
from reindrive.training import Run, SupervisedConfig
from reindrive.training.supervised import Loss


@dataclass(frozen=True, kw_only=True)
class TaskConfig(SupervisedConfig):
    scenes: tuple[str, ...] = several(SCENES_HELP)
    model: str = "nano"
    """The starting model: a bundled one such as nano, a hub id or a folder."""
    output: str = "runs/sft"
    steps: int = 300
    learning_rate: float = 3e-4
    adam_epsilon: float = 1e-6
    warmup_steps: int = 20
    clip: Clip = Clip()
    workers: int | None = None
    """Processes that render scenes; by default one per core, up to 8."""
    cache: str | None = None
    """The folder for encoded clips, which runs may share; by default OUTPUT/latents."""
    zero_stage: Literal[2, 3] = 2
    """With --distributed deepspeed: 2 splits the optimiser and the gradients over the ranks, and 3 the weights too."""

    @property
    def splits_weights(self) -> bool:
        return self.distributed == "deepspeed" and self.zero_stage == 3

    @property
    def compiles(self) -> bool:
        return super().compiles and not self.splits_weights  # ZeRO-3 gathers in hooks, which break every graph


@dataclass(frozen=True, eq=False)
class Lesson:
    """A loaded model and its data."""

    network: nn.Module
    """Those of its parameters that require a gradient are trained."""
    examples: int
    loss: Loss
    export: Callable[[], None]
    """Writes the run's model/."""


class Task(Protocol):
    """Building one checks the settings and the inputs, and loads nothing."""

    digests: dict[str, str]
    """Of the inputs, so that a run is not resumed on others."""

    def require_space(self, run: Run) -> None: ...

    def load(self, run: Run) -> Lesson: ...
