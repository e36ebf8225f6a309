"""The model that a command samples from: a base model, perhaps an adapter, and the sizes that they were trained at."""

from dataclasses import dataclass
from pathlib import Path

from reindrive.config.compute import Compute
from reindrive.config.errors import require_at_least
from reindrive.generators.base import SamplingConfig
from reindrive.generators.lora import find_adapter, load_adapter
from reindrive.generators.origin import Origin
from reindrive.generators.sizes import ModelSizes
from reindrive.generators.wan import WanVace, find_model
from reindrive.perception.detectors import require_detector
from reindrive.reward.judge import require_access
from reindrive.scene import Clip

NANO_JUDGE_MAX_ROWS = 128
"""Twice the height of the videos that it was trained on."""


@dataclass(frozen=True, kw_only=True)
class ModelConfig(Compute):
    """What is left out defaults to what the adapter was trained with, or else to the bundled model's."""

    adapter: str | None = None
    """An RL run's folder, or its adapter/ or best/."""
    model: str | None = None
    """nano, a hub id or a folder."""
    clip: Clip | None = None
    """The size of each video, set as --clip.frames, --clip.height and --clip.width."""
    solver_steps: int | None = None
    """Network calls per video."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.solver_steps is not None:
            require_at_least(1, solver_steps=self.solver_steps)


@dataclass(frozen=True)
class ChosenModel:
    source: str
    """The base model's folder or hub id."""
    adapter: Path | None
    """The weights file."""
    clip: Clip
    solver_steps: int

    @staticmethod
    def of(config: ModelConfig) -> "ChosenModel":
        """Fill in the defaults and check the paths, without loading anything."""
        adapter = find_adapter(config.adapter) if config.adapter else None
        origin = (adapter and Origin.beside(adapter)) or Origin("nano", None, Clip(), None)
        source = find_model(config.model or origin.model)
        origin.require_same_weights(source)
        steps = config.solver_steps or origin.solver_steps or SamplingConfig.solver_steps
        return ChosenModel(source, adapter, config.clip or origin.clip, steps)

    def __post_init__(self) -> None:
        ModelSizes.of(self.source).require_fit(self.clip)

    @property
    def judge(self) -> str:
        """The bundled one that suits these videos."""
        return "nano" if self.clip.height <= NANO_JUDGE_MAX_ROWS else "footage"

    def load(self, compute: Compute) -> WanVace:
        generator = WanVace.load(self.source, compute)
        if self.adapter:
            load_adapter(generator.pipeline, self.adapter)
        return generator


def require_reward(judge: str, units: str) -> None:
    """Refuse a judge or detector that cannot be had, without loading it."""
    require_access(judge)
    if units != "scene":
        require_detector(units)
