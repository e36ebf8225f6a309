"""`reindrive triplets`. A clip generated from fewer pseudo-images has worse vehicles, which gives labels for free.

So does damage to plain footage; and users may bring labels of their own.
"""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from reindrive.completion import DEFAULT_COMPLETION, completion_digest
from reindrive.config.command import several
from reindrive.config.compute import Compute
from reindrive.config.console import progress, say
from reindrive.config.errors import Problems, UserError, require_at_least
from reindrive.config.files import digest_of, require_empty
from reindrive.config.parallel import in_workers
from reindrive.config.ranks import join_ranks
from reindrive.config.seeds import digest, seeded
from reindrive.data_builders.clips import STRIDES, recorded_shots, usable_sources
from reindrive.data_builders.damage import KINDS, PAPER_KINDS, damaged
from reindrive.data_builders.footage_triplets import footage_rows, sighted
from reindrive.data_builders.preference_pairs import pair_rows, read_pairs
from reindrive.generators.base import Generator, SamplingConfig, sample_latents
from reindrive.generators.sizes import ModelSizes
from reindrive.generators.wan import WanVace, find_model, guides_of
from reindrive.logs import SCENES_HELP, scene_digest
from reindrive.media.footage import open_all
from reindrive.perception.detectors import DetectorConfig
from reindrive.render import Condition, render_points
from reindrive.render.retouch import Change
from reindrive.render.units import MIN_SIZE_PX, Units
from reindrive.reward.triplet_store import RUNGS, Row, load_part, row_of, save_part, save_triplets
from reindrive.scene import Clip

ROWS_TO_CHECK_EARLY = 2000
"""A model whose ladder is not graded is refused on these, and not after days of generating."""


@dataclass(frozen=True, kw_only=True)
class TripletConfig(SamplingConfig, DetectorConfig):
    """Store ranked crops of vehicles, from one of --scenes, --footage and --pairs. It resumes if stopped."""

    scenes: tuple[str, ...] = several(
        f"Generate each clip from all, half and a quarter of its frames. {SCENES_HELP}", ()
    )
    footage: tuple[str, ...] = several("Damage the vehicles in these videos, folders of frames or images.", ())
    pairs: str | None = None
    """Your own preferences: a CSV file whose columns `better` and `worse` name two videos, or two crops."""
    held_out: tuple[str, ...] = several("The footage that makes the validation split, in place of a random share.", ())
    output: str = "runs/triplets"
    """A new or empty folder."""
    model: str = "nano"
    """The supervised model: nano, a hub id or a folder. It must have been trained with dropped frames."""
    clip: Clip = Clip()
    solver_steps: int = 4
    """Network calls per video. The bundled judge's triplets took four."""
    clips_per_scene: int = 32
    """Fewer if the scene has fewer."""
    crops_per_clip: int = 16
    """At most this many triplets come from one clip."""
    completion: str = DEFAULT_COMPLETION
    """What fills the unseen sides of vehicles: none, mirror, nano or a folder written by `reindrive completion`."""
    frames_per_video: int = 16
    """Frames searched for vehicles in each piece of footage, and in each pair of videos."""
    variants: int = 8
    """Triplets made of each vehicle found in footage."""
    min_size_px: float = MIN_SIZE_PX
    """Vehicles smaller than a square of this side are left out."""
    recorded: bool = True
    """Put the recorded frame, passed through the VAE, above the three. It tells good samples from better ones."""
    damage_share: float = 0.5
    """The share of generated triplets whose losers are also damaged."""
    wide_damage: bool = True
    """Use every kind of damage, and not only the paper's motion blur and elastic warp."""
    validation_share: float = 0.15
    """The share of scenes that is held out; or of one scene's tracks, or of one video's frames."""
    seed: int = 0
    """Decides every random draw."""
    workers: int | None = None
    """Processes that render scenes; by default one per core, up to 8."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, clips_per_scene=self.clips_per_scene, crops_per_clip=self.crops_per_clip)
        require_at_least(
            1, min_size_px=self.min_size_px, frames_per_video=self.frames_per_video, variants=self.variants
        )
        require_at_least(5, **{"clip.frames": self.clip.frames})
        if sum(map(bool, (self.scenes, self.footage, self.pairs))) != 1:
            raise UserError(
                "give exactly one of --scenes, --footage and --pairs. `reindrive judge` can mix the results."
            )
        for name in ("damage_share", "validation_share"):
            if not 0 <= getattr(self, name) <= 1:
                raise UserError(f"{name} is {getattr(self, name)}; give a share from 0 to 1.")
        if self.held_out and not self.footage:
            raise UserError("held_out names footage, so it needs --footage; otherwise use validation_share.")

    @property
    def kinds(self) -> tuple[Change, ...]:
        return KINDS if self.wide_damage else PAPER_KINDS


@dataclass(frozen=True)
class Job:
    """One scene, piece of footage or pair, whose rows are made and stored together."""

    scene: str
    content: str
    """A digest of what it reads."""
    held_out: bool = False


Plan = tuple[list[Job], Callable[[list[int]], Iterator[list[Row]]]]
"""The jobs, checked; and a function that loads the networks and yields the rows of the jobs at some indices."""


def build_triplets(config: TripletConfig) -> dict[str, Any]:
    """Return `triplets`, the folder, its `counts` by split, and from scenes the `error_by_stride` before damage."""
    folder, ranks = Path(config.output).expanduser(), join_ranks(config.torch_device)
    require_empty(folder)
    jobs, make = (_plan_scenes if config.scenes else _plan_footage if config.footage else _plan_pairs)(config)
    free = {column.name for column in fields(Compute)} | {"output", "workers", "scenes", "footage", "held_out"}
    settings = [(name, value) for name, value in vars(config).items() if name not in free]
    scratch = folder.resolve().with_name(f".{folder.resolve().name}.partial")
    parts = [scratch / f"{digest(index, job, settings)}.parquet" for index, job in enumerate(jobs)]
    missing = ranks.on_main(lambda: [index for index, part in enumerate(parts) if not part.is_file()])
    if len(missing) < len(jobs):
        say(f"Resuming {folder} with {len(jobs) - len(missing)} of {len(jobs)} sources done.")
    if own := list(ranks.share(missing)):
        for index, made in progress(zip(own, make(own), strict=True), "Triplets", len(own)):
            save_part(parts[index], made)
    ranks.gather(None)
    return ranks.on_main(partial(_assemble, folder, jobs, parts, config))


def _assemble(folder: Path, jobs: list[Job], parts: list[Path], config: TripletConfig) -> dict[str, Any]:
    require_empty(folder)  # another command may have filled it meanwhile
    rows: list[Row] = [
        row | {"scene": job.scene} for job, part in zip(jobs, parts, strict=True) for row in load_part(part)
    ]
    splits = _split(rows, {job.scene for job in jobs if job.held_out}, config)
    summary: dict[str, Any] = {"counts": {name: len(part) for name, part in splits.items()}}
    if config.scenes:
        summary["error_by_stride"] = _by_stride([row.pop("error") for row in rows])
        _require_graded(summary["error_by_stride"])
    save_triplets(folder, splits, summary | {"digest": digest([part.name for part in parts])})
    shutil.rmtree(parts[0].parent)
    say(f"Wrote {folder}: {len(rows)} rows")
    return {"triplets": str(folder), **summary}


def _plan_footage(config: TripletConfig) -> Plan:
    clips = open_all(
        list(dict.fromkeys(Path(name).expanduser().resolve() for name in config.footage + config.held_out))
    )
    held_out = {Path(name).expanduser().resolve() for name in config.held_out}

    def make(indices: list[int]) -> Iterator[list[Row]]:
        detector = config.load_detector()
        for index in indices:
            yield [
                row
                for frame, image, units in sighted(clips[index], config.frames_per_video, detector, config.min_size_px)
                for row in footage_rows(image, units, frame, config.variants, config.kinds, config.seed, index)
            ]

    return [
        Job(f"{n}:{clip.path.name}", _stamp(clip.path), clip.path in held_out) for n, clip in enumerate(clips)
    ], make


def _plan_pairs(config: TripletConfig) -> Plan:
    pairs = read_pairs(Path(str(config.pairs)).expanduser(), config)

    def make(indices: list[int]) -> Iterator[list[Row]]:
        detector = cache(config.load_detector)  # crops need none
        for index in indices:
            yield list(pair_rows(pairs[index], config.frames_per_video, config, detector, config.min_size_px))

    return [Job(pair.scene, _stamp(pair.better) + _stamp(pair.worse)) for pair in pairs], make


def _plan_scenes(config: TripletConfig) -> Plan:
    problems = Problems()
    with problems.at():
        sources = usable_sources(config.scenes, config.clip)
    with problems.at():
        model = find_model(config.model)
        ModelSizes.of(model).require_own_settings(config, "paper")
        if guides_of(model):
            raise UserError(f"model '{config.model}' reads Gaussians; make triplets with a model of LiDAR points.")
        weights = digest_of(model) + completion_digest(config.completion)
    problems.raise_any()

    def make(indices: list[int]) -> Iterator[list[Row]]:
        generator, errors = WanVace.load(model, config), list[list[float]]()
        rendered = in_workers(partial(_recorded_clips, config=config), [sources[i] for i in indices], config.workers)
        for index, clips in zip(indices, rendered, strict=True):
            rows = [
                row | {"frame": first_frame + row["frame"]}
                for number, (first_frame, condition, video) in enumerate(clips)
                for row in ladders(generator, condition, video, config, key=digest(config.seed, index, number))
            ]
            errors += [row["error"] for row in rows]
            if len(errors) >= ROWS_TO_CHECK_EARLY:
                _require_graded(_by_stride(errors[:ROWS_TO_CHECK_EARLY]))
            yield rows

    return [Job(f"{n}:{Path(source).name}", weights + scene_digest(source)) for n, source in enumerate(sources)], make


def _stamp(path: Path) -> str:
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return digest([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files])


def _by_stride(errors: list[list[float]]) -> dict[str, float]:
    return {str(s): round(error, 5) for s, error in zip(STRIDES, torch.tensor(errors).mean(0).tolist(), strict=True)}


def _require_graded(by_stride: dict[str, float]) -> None:
    if list(by_stride.values()) != sorted(by_stride.values()):
        raise UserError(
            f"the error does not rise with the stride ({by_stride}), so the labels would be wrong. "
            "Give --model a model fine-tuned by `reindrive sft` on such scenes, which teaches it dropped frames."
        )


def _recorded_clips(source: str, config: TripletConfig) -> list[tuple[int, Condition, Tensor]]:
    return [
        (shot.frames[0], Condition.of(scene, shot, render_points(scene, shot)), shot.recorded_video(scene))
        for scene, shot in recorded_shots(source, config.clip, config.clips_per_scene, config.seed, config.completion)
    ]


def ladders(
    generator: Generator, condition: Condition, video: Tensor, config: TripletConfig, key: str
) -> Iterator[Row]:
    """Each unit's row, with the `error` of its crop at each stride."""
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
            ladder["middle"] = damaged(ladder["middle"], strength / 2, seeded(*same), config.kinds)
            ladder["worst"] = damaged(ladder["worst"], strength, seeded(*same), config.kinds)
        error = (crops[-len(STRIDES) :] / 255 - truth / 255).abs().mean((1, 2, 3))
        yield row_of(condition.actor_ids[track], int(frame), **ladder) | {"error": error.tolist()}


def _split(rows: list[Row], held_out: set[str], config: TripletConfig) -> dict[str, list[Row]]:
    """Hold out whole scenes, or whole tracks if there is one scene. Crops of one car are near duplicates.

    Detected vehicles have no tracks, so of one video it is the end that is held out.
    """
    column = "scene" if held_out or len({row["scene"] for row in rows}) > 1 else "track"
    groups = sorted({row[column] for row in rows}, key=lambda group: digest(config.seed, group))
    if column == "track" and not config.scenes and len(frames := {row["frame"] for row in rows}) > 1:
        column, groups = "frame", sorted(frames, reverse=True)
    held_out = held_out or set(groups[: min(max(round(config.validation_share * len(groups)), 1), len(groups) - 1)])
    splits = {
        "train": [row for row in rows if row[column] not in held_out],
        "validation": [row for row in rows if row[column] in held_out],
    }
    if not all(splits.values()):
        raise UserError(
            f"the training and the held-out split each need a vehicle of at least {config.min_size_px:g} px, and have "
            f"{len(splits['train'])} and {len(splits['validation'])} rows. Add scenes or footage, or lower min_size_px."
        )
    return splits
