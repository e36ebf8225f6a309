"""The model that a command samples from: a base model, perhaps an adapter, and the sizes that they were trained at."""

from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from reindrive.config.compute import Compute
from reindrive.config.errors import reading, require_at_least
from reindrive.generators.base import SamplingConfig
from reindrive.generators.lora import find_adapter, load_adapter
from reindrive.generators.origin import Origin
from reindrive.generators.sizes import WAN_CLIP, WAN_SOLVER_STEPS, ModelSizes
from reindrive.generators.surround.card import refuse_surround
from reindrive.generators.wan import WanVace, find_model
from reindrive.perception.detectors import require_detector
from reindrive.reward.judge import require_access
from reindrive.scene import Clip

NANO_JUDGE_MAX_ROWS = 128
"""Twice the height of the videos that it was trained on."""


@dataclass(frozen=True)
class ClipChanges:
    """The size of each video, where it is not to be the size that was trained."""

    frames: int | None = None
    """Frames in a clip, of the form 4k+1."""
    height: int | None = None
    """Rows, a multiple of 16."""
    width: int | None = None
    """Columns, a multiple of 16."""


@dataclass(frozen=True, kw_only=True)
class ModelConfig(Compute):
    """What is left out defaults to what the adapter or `sft` model was trained with, or else to the model's own."""

    adapter: str | None = None
    """An RL run's folder, or its adapter/ or best/."""
    model: str | None = None
    """A bundled model such as nano, a hub id or a folder."""
    clip: ClipChanges = ClipChanges()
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
        refuse_surround(config.model)
        adapter = find_adapter(config.adapter) if config.adapter else None
        origin = Origin.beside(adapter) if adapter else None
        source = find_model(config.model or (origin.model if origin else "nano"))
        full_size = ModelSizes.of(source).is_full_size
        clip, steps = (WAN_CLIP, WAN_SOLVER_STEPS) if full_size else (Clip(), SamplingConfig.solver_steps)
        origin = origin or Origin(source, None, _fine_tuned_clip(Path(source)) or clip, None)
        origin.require_same_weights(source)
        steps = config.solver_steps or origin.solver_steps or steps
        given = {side: value for side, value in vars(config.clip).items() if value is not None}
        return ChosenModel(source, adapter, replace(origin.clip, **given), steps)

    def __post_init__(self) -> None:
        ModelSizes.of(self.source).require_fit(self.clip)

    @property
    def judge(self) -> str:
        return default_judge(self.clip)

    def load(self, compute: Compute) -> WanVace:
        generator = WanVace.load(self.source, compute)
        if self.adapter:
            load_adapter(generator.pipeline, self.adapter)
        return generator


def default_judge(clip: Clip) -> str:
    """The bundled one that suits videos of this size."""
    return "nano" if clip.height <= NANO_JUDGE_MAX_ROWS else "footage"


def _fine_tuned_clip(model: Path) -> Clip | None:
    """The size in the settings of the `sft` run that holds `model`, if one does."""
    path = model.parent / "config.yaml"
    if model.name != "model" or not path.is_file():
        return None
    with reading(path, "Restore it, or move the model out of that folder.", yaml.YAMLError, AttributeError, TypeError):
        settings = yaml.safe_load(path.read_bytes())
        return Clip(**settings["clip"]) if "provenance" in settings else None


def require_reward(judge: str, units: str) -> None:
    """Refuse a judge or detector that cannot be had, without loading it."""
    require_access(judge)
    if units != "scene":
        require_detector(units)
