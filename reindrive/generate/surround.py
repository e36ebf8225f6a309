"""A surround-view model as `generate` and `evaluate` use it: its options, its checks, and a scenario's videos."""

from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from reindrive.config.command import several
from reindrive.config.compute import Compute
from reindrive.config.console import say
from reindrive.config.errors import Problems, UserError
from reindrive.config.files import digest_of
from reindrive.data_builders.cases import CaseConfig
from reindrive.data_builders.surround_cases import (
    Family,
    Staging,
    by_scene,
    plan_families,
    prompt_of,
    starts_as_recorded,
    with_prompt,
)
from reindrive.data_builders.surround_needs import WITHOUT_HELP, lacks_named
from reindrive.generate.model import ModelConfig
from reindrive.generate.surround_sampling import Keys, Request, SurroundSampler
from reindrive.generators.surround.backbone import BackboneFiles
from reindrive.generators.surround.card import Card, find_surround, require_sampling
from reindrive.generators.surround.model import Surround
from reindrive.generators.surround.vocabulary import OVERCAST, weather_of
from reindrive.render.layout import Layout
from reindrive.scene import Clip, Scene
from reindrive.scene.labels import Labels
from reindrive.scene.rig import Rig

MAX_JOINED_TOKENS = 2**18
MAX_PIXELS = 2**28
"""Of a scenario's videos together. Its layouts and depths take about 25 bytes for each."""


@dataclass(frozen=True, kw_only=True)
class SurroundOptions:
    guidance: float | None = None
    """For a surround-view model: how far to follow the prompt, from 1; by default the model's own."""
    first_frame: Literal["generated", "recorded"] = "generated"
    """For a surround-view model: `recorded` goes on from the log's own images of the first frame."""
    without: tuple[str, ...] = several(WITHOUT_HELP, ())


@dataclass(frozen=True, kw_only=True)
class AnyModelConfig(SurroundOptions, ModelConfig):
    @property
    def is_surround(self) -> bool:
        return find_surround(self.model) is not None

    def refuse(self, names: list[str], kind: str) -> None:
        """Options of the other kind of model, which would do nothing."""
        defaults = {column.name: column.default for column in fields(self)}
        if given := [name for name in names if getattr(self, name) != defaults[name]]:
            model = f"model '{self.model}'" if self.model else "the default model"
            raise UserError(f"{given[0]} is an option of {kind}, and not of {model}; remove it, or change --model.")

    def refuse_surround_options(self) -> None:
        self.refuse([column.name for column in fields(SurroundOptions)], "surround-view models")


@dataclass(frozen=True, eq=False)
class Setup:
    """What a worker hands back of one scenario."""

    layout: Layout
    rig: Rig
    prompt: str
    first_images: Tensor | None
    labels: list[Labels]
    fps: float


@dataclass(frozen=True)
class ChosenSurround:
    folder: Path
    card: Card
    clip: Clip
    solver_steps: int
    guidance: float
    from_recorded: bool

    @staticmethod
    def of(config: AnyModelConfig, name: str | None = None) -> "ChosenSurround":
        """The model `name`, by default the configuration's own. Nothing is loaded."""
        config.refuse(["adapter"], "Wan-VACE")
        if not (folder := find_surround(name or config.model)):
            raise UserError(f"model '{name}' is not a surround-view model; give panacea, frozendrive or an sft run.")
        (card := Card.read(folder)).require_backbone(folder)
        if config.first_frame == "recorded" and card.method == "panacea" and card.stage != "video":
            raise UserError(f"{folder} has no video stage, so it cannot go on from a recorded frame; train one.")
        clip = replace(card.clip, **{side: value for side, value in vars(config.clip).items() if value is not None})
        card = replace(card, without=lacks_named([*card.without, *config.without]))
        steps = config.solver_steps or card.solver_steps
        guidance = card.guidance if config.guidance is None else config.guidance
        require_sampling(steps, guidance)
        return ChosenSurround(folder, card, clip, steps, guidance, config.first_frame == "recorded")

    @property
    def source(self) -> str:
        return str(self.folder)

    @property
    def settings(self) -> dict[str, Any]:
        """All that changes a video, apart from its scenario and the seed."""
        model = {"model": digest_of(self.folder), "backbone": self.card.backbone_digest or self.card.backbone}
        sampling = {"solver_steps": self.solver_steps, "guidance": self.guidance, "without": list(self.card.without)}
        return model | sampling | {"clip": asdict(self.clip), "from_recorded": self.from_recorded}

    def plan(self, cases: CaseConfig, prompt: str | None = None) -> list[Family]:
        """`prompt` takes the place of the scenarios' own."""
        files, problems = BackboneFiles.of(self.card.backbone), Problems()
        if prompt is not None:
            files.require_prompt(prompt)
        families = [with_prompt(own, prompt) for own in plan_families(cases, self.card.needs, self.card.method)]
        for first, *others in families:
            with problems.at(first.place):
                files.require_prompt(first.scenario.prompt)
                pixels = (1 + len(others)) * self.clip.height * self.clip.width
                if (most := MAX_PIXELS // pixels) < self.clip.frames:
                    raise UserError(f"its cameras fill the memory beyond {most} frames of this size; use fewer.")
                if pixels > MAX_JOINED_TOKENS * files.cell_px**2:
                    raise UserError("its cameras have too many pixels to attend over; lower the clip's size.")
        problems.raise_any()
        if self.from_recorded:
            for family, fault in by_scene(families, cases.workers, partial(self._against_recording, files.is_small)):
                problems.messages += [f"{family[0].place}: {fault}, or leave out --first_frame."] if fault else []
        problems.raise_any()
        if files.is_small and any(OVERCAST in family[0].scenario.prompt.lower() for family in families):
            say("The small backbone has never seen an overcast sky, and draws a clear one.")
        return families

    def _against_recording(self, is_small: bool, family: Family, scene: Scene) -> str | None:
        """Why a scenario cannot begin with the log's own images, if it cannot."""
        if not starts_as_recorded(family, scene, self.clip):
            return "its edits change the first frame, whose labels would not fit the recording; give them a start_s"
        # A clip of Panacea's has its first frame drawn again, in the prompt's weather.
        prompt, keeps_frame = prompt_of(family[0], scene), self.card.method == "frozendrive" or self.clip.frames == 1
        if is_small and keeps_frame and prompt != scene.caption and weather_of(prompt).description != scene.description:
            return "its first frame would keep the recording's weather, and the rest have the prompt's; drop the prompt"
        return None

    def setup(self, family: Family, staging: Staging) -> Setup:
        first, prompt = staging.recorded(1)[0] if self.from_recorded else None, prompt_of(family[0], staging.scene)
        return Setup(staging.layout, staging.rig, prompt, first, staging.labels, staging.scene.fps)

    def load(self, compute: Compute) -> SurroundSampler:
        model = Surround.load(self.folder, compute)
        model.card = self.card
        return SurroundSampler(model, self.solver_steps, self.guidance)


def draw(sampler: SurroundSampler, setup: Setup, keys: Keys) -> Tensor:
    """uint8 [V, T, H, W, 3]."""
    first = None if setup.first_images is None else setup.first_images[None]
    videos = sampler(Request(Layout.stacked([setup.layout]), setup.rig, [setup.prompt], [keys], first))
    return torch.transpose(videos[0], 0, 1)
