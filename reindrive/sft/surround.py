"""The supervised stage of Panacea and FrozenDrive: noise prediction for all cameras, from their layouts."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from rich.filesize import decimal
from torch import Tensor

from reindrive.config.command import several
from reindrive.config.console import say
from reindrive.config.errors import Problems, UserError, require_at_least
from reindrive.config.files import digest_of, require_space
from reindrive.config.seeds import digest
from reindrive.data_builders.surround_clips import SurroundClip, SurroundClips
from reindrive.data_builders.surround_needs import WITHOUT_HELP, common_rig, lacks_named
from reindrive.diffusion import noise_prediction_task
from reindrive.generators.sizes import TRAINED_BYTES
from reindrive.generators.surround.backbone import Backbone, BackboneFiles
from reindrive.generators.surround.card import Card, Method, Stage, backbone_digest, find_surround
from reindrive.generators.surround.frozendrive import class_weights, rarity
from reindrive.generators.surround.model import Surround
from reindrive.generators.surround.network import trained_parameters
from reindrive.logs import expand_sources, scene_digest
from reindrive.render.layout import CLASSES, Layout
from reindrive.scene.rig import Rig
from reindrive.sft.task import Lesson, TaskConfig
from reindrive.training import Run

PAPERS = {
    "panacea": {"rare_weight": 0.0, "text_dropout": 0.1, "guidance": 5.0},
    "frozendrive": {"rare_weight": 0.02, "text_dropout": 0.0, "guidance": 2.0},
}
AT_REST_SHARE = 0.5
"""Of examples, those given the identity as their pose, which is what the previous frame gets in sampling."""
SEPARATE_SHARE = 0.25
"""Of the video stage's clips, those taken as separate images, so that the same weights still draw a first frame."""


@dataclass(frozen=True)
class SurroundRecipe:
    """A surround-view model, on a Stable Diffusion --model. What is left out defaults to the method's own value."""

    method: Method | None = None
    """Giving one makes this a surround-view run. So does a --model that is such a run's result."""
    stage: Stage | None = None
    """Panacea: `image`, then `video` from the image stage's model; or `single`, video with no first frame."""
    cross_view: bool | None = None
    """Whether views attend to each other."""
    tune_backbone: bool | None = None
    """Train the UNet too. Weather that the scenes lack is then forgotten."""
    rare_weight: float | None = None
    """A pixel's loss is scaled by 1 + this times all boxes over the boxes of its rarest class."""
    text_dropout: float | None = None
    """The share of examples with an empty prompt."""
    clips_per_scene: int = 8
    """Each has every camera. An image model trains on each of its frames."""
    guidance: float | None = None
    """Stored with the model, as the default of `generate`."""
    solver_steps: int | None = None
    """Likewise."""

    def __post_init__(self) -> None:
        require_at_least(1, clips_per_scene=self.clips_per_scene)
        require_at_least(0, rare_weight=self.rare_weight or 0)
        if not 0 <= (self.text_dropout or 0) < 1:
            raise UserError(
                f"surround.text_dropout is {self.text_dropout}; use a share from 0 to under 1, such as 0.1."
            )


@dataclass(frozen=True, kw_only=True)
class SurroundConfig(TaskConfig):
    surround: SurroundRecipe = SurroundRecipe()
    without: tuple[str, ...] = several(WITHOUT_HELP, ())

    @property
    def is_surround(self) -> bool:
        return bool(self.surround.method or find_surround(self.model))


class SurroundTask:
    def __init__(self, config: SurroundConfig) -> None:
        self.config, self.earlier = config, find_surround(config.model)
        card = _card(config, self.earlier)
        self.rare_weight, self.text_dropout = (
            PAPERS[card.method][name] if (given := getattr(config.surround, name)) is None else given
            for name in ("rare_weight", "text_dropout")
        )
        with (problems := Problems()).at():
            self.files = BackboneFiles.of(card.backbone)
        with problems.at():
            self.sources = expand_sources(config.scenes)
            self.rig = common_rig(self.sources, config.clip, card.needs, card.method)
        if config.splits_weights:
            problems.messages.append("zero_stage 3 is for Wan-VACE; Stable Diffusion is small, so use zero_stage 2.")
        problems.raise_any()
        backbone = self.files.source
        card = replace(card, backbone=backbone, backbone_digest=backbone_digest(backbone))
        self.card = replace(card, yaws_deg=self.rig.yaws_deg)
        scenes = digest(*map(scene_digest, self.sources))
        self.digests = {"scenes": scenes, "model": digest_of(self.earlier or backbone)}

    def require_space(self, run: Run) -> None:
        config = self.config
        folder = Path(config.cache).expanduser() if config.cache else run.folder / "latents"
        self.clips = SurroundClips(folder, self.sources, config.clip, config.surround.clips_per_scene, config.seed)
        if to_write := run.ranks.on_main(lambda: self.clips.bytes_to_write(len(self.rig.yaws_deg))):
            say(f"Clips will take up to {decimal(to_write)} in {folder}.")
        run.ranks.on_main(lambda: require_space(folder, to_write, "the clips"))
        trained = trained_parameters(self.files.unet, self.card, self.files.cell_px)
        run.require_space(TRAINED_BYTES * trained, 4 * trained + (0 if config.cache else to_write))

    def load(self, run: Run) -> Lesson:
        config, card, clips = self.config, self.card, self.clips
        clips.fill(run.ranks, config.workers)
        model = Surround(Backbone.load(card.backbone, config, card.tuned_backbone), card, config.seed)
        if self.earlier:
            model.take_weights(self.earlier, may_lack=("across_frames.", "first_frame.", "unet."))
        weights = class_weights(clips.counts)
        if self.rare_weight:
            say("Class weights: " + ", ".join(f"{n} {w:.2f}" for n, w in zip(CLASSES, weights, strict=True) if w))
        weights, per_clip = self.rare_weight * weights, config.clip.frames if card.stage == "image" else 1
        device_weights = weights.to(model.device) if self.rare_weight else None

        def example(index: int) -> SurroundClip:
            whole, frame = clips.clip(index // per_clip, model.backbone.encode), index % per_clip
            if per_clip == 1:
                return whole
            return SurroundClip(whole.latents[frame : frame + 1], whole.layout.frames(frame, frame + 1), whole.caption)

        def loss(indices: list[int], seeds: list[torch.Generator]) -> Tensor:
            return layout_loss(model, list(map(example, indices)), self.rig, seeds, self.text_dropout, device_weights)

        return Lesson(model.network, len(clips) * per_clip, loss, lambda: model.save(run.folder / "model"))


def layout_loss(
    model: Surround,
    clips: list[SurroundClip],
    rig: Rig,
    seeds: list[torch.Generator],
    text_dropout: float = 0.0,
    weights: Tensor | None = None,
) -> Tensor:
    """The squared error of the prediction, scaled by 1 + the largest of `weights` [classes] that covers each cell."""
    clean = torch.stack([clip.latents for clip in clips])
    unprompted, resting, linking = torch.stack([torch.rand(3, generator=seed) for seed in seeds]).T.tolist()
    prompts = ["" if draw < text_dropout else clip.caption for clip, draw in zip(clips, unprompted, strict=True)]
    layout = Layout.stacked(
        [c.layout.at_rest() if draw < AT_REST_SHARE else c.layout for c, draw in zip(clips, resting, strict=True)]
    )
    separate = SEPARATE_SHARE if model.card.stage == "video" else 0
    linked = None if model.card.stage == "image" else (torch.tensor(linking) >= separate).float()
    noisy, timestep, target = noise_prediction_task(model.backbone.scheduler, clean, seeds)
    error = (model.predict(noisy, timestep, model.hints(layout, rig, prompts, linked, clean[:, 0])) - target).square()
    return (error if weights is None else error * (1 + rarity(layout.planes, weights, model.backbone.cell_px))).mean()


def _card(config: SurroundConfig, earlier: Path | None) -> Card:
    """The settings given, over those of the model to go on from, over the method's."""
    recipe, without = config.surround, lacks_named(config.without)
    if earlier:
        (card := Card.read(earlier)).require_backbone(earlier)
    else:
        assert recipe.method
        blank: dict[str, Any] = {"backbone": config.model, "backbone_digest": None, "yaws_deg": ()}
        card = Card(method=recipe.method, clip=config.clip, guidance=PAPERS[recipe.method]["guidance"], **blank)
    given = {name: getattr(recipe, name) for name in ("method", "stage", "cross_view", "guidance", "solver_steps")}
    given |= {"tuned_backbone": recipe.tune_backbone, "clip": config.clip, "without": without or None}
    wanted = replace(card, **{name: value for name, value in given.items() if value is not None})
    if earlier and (wanted.method, wanted.cross_view) != (card.method, card.cross_view):
        raise UserError(f"{earlier} has another surround.method or cross_view; start from its backbone instead.")
    if earlier and (card.stage not in ("image", wanted.stage) or card.tuned_backbone > wanted.tuned_backbone):
        raise UserError(f"{earlier} has weights that this run would drop; leave out surround.stage and tune_backbone.")
    if wanted.stage != "image" and wanted.method != "panacea":
        raise UserError(
            f"surround.stage {wanted.stage} is Panacea's; FrozenDrive trains on images alone, so remove it."
        )
    if wanted.stage != "image" and config.clip.frames == 1:
        raise UserError(f"surround.stage {wanted.stage} trains on videos, and clip.frames is 1; use 5 or 9.")
    if wanted.stage == "video" and not earlier:
        raise UserError("surround.stage video goes on from the image stage; give that run's folder as --model.")
    return wanted
