"""`reindrive triplets`. A clip generated from fewer pseudo-images has worse vehicles, which gives labels for free."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from reindrive.config.command import several
from reindrive.config.console import progress, say
from reindrive.config.errors import UserError, require_at_least
from reindrive.config.files import require_empty
from reindrive.config.parallel import in_workers
from reindrive.config.seeds import digest, seeded
from reindrive.data_builders.clips import STRIDES, recorded_shots, usable_sources
from reindrive.data_builders.damage import damaged
from reindrive.generators.base import Generator, SamplingConfig, sample_latents
from reindrive.generators.wan import WanVace, find_model
from reindrive.logs import SCENES_HELP
from reindrive.media import png_bytes
from reindrive.render import Condition, render_points
from reindrive.render.units import MIN_SIZE_PX, Units
from reindrive.reward.triplet_store import RUNGS, save_triplets
from reindrive.scene import Clip

Row = dict[str, Any]
ROWS_TO_CHECK_EARLY = 2000
"""A model whose ladder is not graded is refused on these, and not after days of generating."""


@dataclass(frozen=True, kw_only=True)
class TripletConfig(SamplingConfig):
    """Generate each clip from every pseudo-image, every second and every fourth, and store the vehicles' crops."""

    scenes: tuple[str, ...] = several(SCENES_HELP)
    output: str = "runs/triplets"
    """A new or empty folder."""
    model: str = "nano"
    """The supervised model: nano, a hub id or a folder. It must have been trained with dropped frames."""
    clip: Clip = Clip()
    clips_per_scene: int = 32
    """Fewer if the scene has fewer."""
    crops_per_clip: int = 16
    """At most this many triplets come from one clip."""
    min_size_px: float = MIN_SIZE_PX
    """Vehicles smaller than a square of this side are left out."""
    recorded: bool = True
    """Put the recorded frame, passed through the VAE, above the three. It tells good samples from better ones."""
    damage_share: float = 0.5
    """The share of triplets whose losers are also blurred or warped."""
    validation_share: float = 0.15
    """The share of scenes, or of one scene's tracks, that is held out."""
    seed: int = 0
    """Decides every random draw."""
    workers: int | None = None
    """Processes that render scenes; by default one per core, up to 8."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, clips_per_scene=self.clips_per_scene, crops_per_clip=self.crops_per_clip)
        require_at_least(1, min_size_px=self.min_size_px)
        require_at_least(5, **{"clip.frames": self.clip.frames})


def build_triplets(config: TripletConfig) -> dict[str, Any]:
    """Return `triplets`, the folder, its `counts` by split, and the mean pixel `error_by_stride` before damage."""
    folder, sources, model = (
        Path(config.output).expanduser(),
        usable_sources(config.scenes, config.clip),
        find_model(config.model),
    )
    require_empty(folder)
    generator = WanVace.load(model, config)
    rows, errors = [], []
    rendered = in_workers(partial(_recorded_clips, config=config), sources, config.workers)
    for index, clips in enumerate(progress(rendered, "Scenes", len(sources))):
        for number, (scene, first_frame, condition, video) in enumerate(clips):
            for row, error in _ladders(generator, condition, video, config, key=digest(config.seed, index, number)):
                rows.append(row | {"scene": f"{index}:{scene}", "frame": first_frame + row["frame"]})
                errors.append(error)
        if len(rows) >= ROWS_TO_CHECK_EARLY:
            _require_graded(_by_stride(errors[:ROWS_TO_CHECK_EARLY]))
    splits, by_stride = _split(rows, config), _by_stride(errors)
    if len(rows) < ROWS_TO_CHECK_EARLY:
        _require_graded(by_stride)
    summary = {"counts": {name: len(part) for name, part in splits.items()}, "error_by_stride": by_stride}
    save_triplets(folder, splits, summary)
    say(f"Wrote {folder}: {len(rows)} triplets, with error by stride {by_stride}")
    return {"triplets": str(folder), **summary}


def _by_stride(errors: list[Tensor]) -> dict[str, float]:
    return {str(s): round(error, 5) for s, error in zip(STRIDES, torch.stack(errors).mean(0).tolist(), strict=True)}


def _require_graded(by_stride: dict[str, float]) -> None:
    if list(by_stride.values()) != sorted(by_stride.values()):
        raise UserError(
            f"the error does not rise with the stride ({by_stride}), so the labels would be wrong. "
            "Give --model a model fine-tuned by `reindrive sft` on such scenes, which teaches it dropped frames."
        )


def _recorded_clips(source: str, config: TripletConfig) -> list[tuple[str, int, Condition, Tensor]]:
    return [
        (
            scene.source,
            shot.frames[0],
            Condition.of(scene, shot, render_points(scene, shot)),
            shot.recorded_video(scene),
        )
        for scene, shot in recorded_shots(source, config.clip, config.clips_per_scene, config.seed)
    ]


def _ladders(
    generator: Generator, condition: Condition, video: Tensor, config: TripletConfig, key: str
) -> Iterator[tuple[Row, Tensor]]:
    """Each unit's row, and the error [3] of its crop at each stride."""
    dice = seeded(key, "crops")
    units = Units.from_scene(condition, config.min_size_px)
    units = units[units.frame % 2 == 1]  # on an even frame, two of the strides have the same pseudo-image
    units = units[torch.randperm(len(units), generator=dice)[: config.crops_per_clip]]
    if not len(units):
        return
    prepared = generator.prepare(*map(condition.with_stride, STRIDES))
    latents = sample_latents(generator, prepared, [seeded(key) for _ in STRIDES], config.solver_steps)
    if config.recorded:
        latents = torch.cat([generator.encode(video[None], condition.reference), latents])
    videos = generator.decode(latents).cpu()
    for frame, track, crops, truth in zip(
        units.frame, units.track, units.cut(videos), units.cut(video[None]), strict=True
    ):
        ladder = dict(zip(RUNGS[-len(crops) :], crops, strict=True))
        if torch.rand((), generator=dice) < config.damage_share:
            # The same damage, and more of it for the worst, so that it never reverses the order.
            strength, same = 0.3 + 0.7 * float(torch.rand((), generator=dice)), (key, int(frame), int(track))
            ladder["middle"] = damaged(ladder["middle"], strength / 2, seeded(*same))
            ladder["worst"] = damaged(ladder["worst"], strength, seeded(*same))
        images = {rung: {"bytes": png_bytes(crop), "path": None} for rung, crop in ladder.items()}
        error = (crops[-len(STRIDES) :] / 255 - truth / 255).abs().mean((1, 2, 3))
        yield {"track": condition.actor_ids[track], "frame": int(frame), **images}, error


def _split(rows: list[Row], config: TripletConfig) -> dict[str, list[Row]]:
    """Hold out whole scenes, or whole tracks if there is one scene. Crops of one car are near duplicates."""
    column = "scene" if len({row["scene"] for row in rows}) > 1 else "track"
    groups = sorted({row[column] for row in rows}, key=lambda group: digest(config.seed, group))
    if len(groups) < 2:
        raise UserError(
            f"the scenes show {len(groups)} vehicles of at least {config.min_size_px:g} px, and a held-out split "
            "needs two. Add scenes, raise clips_per_scene or the clip's size, or lower min_size_px."
        )
    held_out = set(groups[: min(max(round(config.validation_share * len(groups)), 1), len(groups) - 1)])
    return {
        "train": [row for row in rows if row[column] not in held_out],
        "validation": [row for row in rows if row[column] in held_out],
    }
