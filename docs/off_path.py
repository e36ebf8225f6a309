"""The tables of camera-only.md: python docs/off_path.py ROW [ROW ...] [--log RAW_LOG]"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import torch
from torch import Tensor
from torchmetrics.functional.image import structural_similarity_index_measure

from reindrive.completion import DEFAULT_COMPLETION, complete_vehicles
from reindrive.config.command import positionals, run_command, several
from reindrive.config.console import progress
from reindrive.config.errors import Problems
from reindrive.data_builders.gaussians import GaussianConditions
from reindrive.generate.sampling import Sampler
from reindrive.generators.base import SamplingConfig
from reindrive.generators.wan import WanVace
from reindrive.logs import expand_sources, open_scene
from reindrive.logs.fusion import fuse
from reindrive.logs.sources import find_scenes
from reindrive.logs.synthetic import true_video
from reindrive.media import to_pil
from reindrive.reconstruction.perceptual import PerceptualError
from reindrive.render import Condition, render_points
from reindrive.scene import Clip, Scene, Shot
from reindrive.scene.edits import Shift
from reindrive.scene.scene import PROMPT

SHIFTS_M = (1, 2, 4)
SIDES = {8: 1, 30: -1}
"""From frame 8 the ego stands to the left, and from frame 30 to the right."""
NETWORK, STAGES = "resnet50.a1_in1k", (0, 1, 2)
"""Training's loss uses another network."""
METRICS = {"psnr": ".2f", "ssim": ".3f", "perceptual": ".3f"}
SHOWN = 8


@dataclass(frozen=True, kw_only=True)
class OffPathConfig(SamplingConfig):
    """Compare videos of the synthetic world with its true views aside, or of a log with frames that are held out."""

    rows: tuple[str, ...] = positionals(
        "SOURCE or SOURCE+MODEL. A source is a reconstruction, points, recorded, or vae: the truth through nano's VAE."
    )
    scenes: tuple[str, ...] = several("Synthetic scenes.", ("synthetic:100-111",))
    log: str | None = None
    """A raw log in their place. Its odd frames and their sweeps are held out, and each is made from the one before."""
    depth: str = "auto"
    clip: Clip = Clip()
    sheet: str | None = None
    """A picture of some middle frames: a line for each row, and the truth last."""


@dataclass(frozen=True, eq=False)
class Trial:
    column: str
    scene: Scene
    shot: Shot
    """The frames that may be read."""
    edited: Scene
    truth: Tensor


def aside(config: OffPathConfig) -> Iterator[Trial]:
    for source in progress(expand_sources(config.scenes), "Scenes"):
        scene = open_scene(source)
        for start, side in SIDES.items():
            shot = Shot.of(scene, config.clip, start)
            for metres in SHIFTS_M:
                edited = Shift(actor="ego", left_m=side * metres, duration_s=0)(scene, shot)
                yield Trial(f"{metres} m", scene, shot, edited, true_video(edited, shot))


def held_out(config: OffPathConfig) -> Iterator[Trial]:
    whole, sweeps = find_scenes([config.log], Problems())[0].read()
    even, odd = (_every_second(whole, first) for first in (0, 1))
    scene = fuse(
        even, ((frame // 2, points) for frame, points in sweeps if frame % 2 == 0 and frame + 1 < whole.frames)
    )
    edited = replace(scene, world_from_ego=odd.world_from_ego, ego_from_exposure=odd.ego_from_exposure)
    for start in range(0, scene.frames - config.clip.frames + 1, config.clip.frames):
        shot = Shot.of(scene, config.clip, start)
        yield Trial("held out", scene, shot, edited, shot.recorded_video(odd))


def _every_second(scene: Scene, first: int) -> Scene:
    kept = slice(first, scene.frames // 2 * 2, 2)
    return replace(
        scene,
        times_s=scene.times_s[kept],
        world_from_ego=scene.world_from_ego[kept],
        ego_from_exposure={name: poses[kept] for name, poses in scene.ego_from_exposure.items()},
        image=lambda camera, frame: scene.image(camera, first + 2 * frame),
        actors=tuple(
            replace(a, world_from_box=a.world_from_box[kept], course_rad=a.course_rad[kept], present=a.present[kept])
            for a in scene.actors
        ),
    )


@torch.no_grad()
def measure(config: OffPathConfig) -> dict[str, Any]:
    """Return each row's scores by column: for each metric, its value on every clip."""
    device, scores, shown = config.torch_device, defaultdict(lambda: defaultdict(lambda: defaultdict(list))), []
    perceptual = PerceptualError(NETWORK, STAGES, device)
    gaussians = cache(lambda source: GaussianConditions(source, config.depth, device))
    sampler = cache(lambda model: Sampler(WanVace.load(model, config), config.clip.frames, config.solver_steps))

    def condition(source: str, trial: Trial) -> Condition:
        if source == "points":
            completed = complete_vehicles(trial.edited, trial.shot, DEFAULT_COMPLETION)
            return Condition.of(completed, trial.shot, render_points(completed, trial.shot))
        return gaussians(source)(trial.scene, trial.edited, trial.shot, PROMPT)[0]

    for number, trial in enumerate(held_out(config) if config.log else aside(config)):
        given, videos = cache(lambda source, trial=trial: condition(source, trial)), []
        for row in config.rows:
            source, _, model = row.partition("+")
            if source == "recorded":
                videos.append(trial.shot.recorded_video(trial.scene))
            elif source == "vae":
                nano = sampler("nano").generator
                videos.append(nano.decode(nano.encode(trial.truth[None], trial.truth[:1]))[0].cpu())
            else:
                own = given(source)
                videos.append(sampler(model)(own, "off path", number)[0] if model else own.control[0])
            ours, truth = videos[-1].to(device) / 255, trial.truth.to(device) / 255
            own = scores[row][trial.column]
            own["psnr"].append(float(-10 * (ours - truth).square().mean((1, 2, 3)).log10().mean()))
            planes = (images.movedim(-1, 1) for images in (ours, truth))
            own["ssim"].append(float(structural_similarity_index_measure(*planes, data_range=1.0)))
            own["perceptual"].append(float(perceptual(ours, truth).mean()))
        if len(shown) < SHOWN and (config.log or trial.column != "1 m"):
            shown.append(torch.cat([video[len(video) // 2] for video in (*videos, trial.truth)]))
    if config.sheet:
        to_pil(torch.cat(shown, dim=1)).save(Path(config.sheet))
    return dict(scores)


def show(scores: dict[str, Any]) -> None:
    """A row of PSNR / SSIM / perceptual error, and its gain in PSNR on the row above, with the standard error."""
    print("| |", " | ".join(next(iter(scores.values()))), "| Gain |")
    before = None
    for row, columns in scores.items():
        cells = [" / ".join(f"{fmean(own[name]):{form}}" for name, form in METRICS.items()) for own in columns.values()]
        psnr = [fmean(clip) for clip in zip(*(own["psnr"] for own in columns.values()), strict=True)]
        gains = [now - then for now, then in zip(psnr, before or [], strict=False)]
        gain = f"{fmean(gains):+.2f} ± {stdev(gains) / len(gains) ** 0.5:.2f}" if len(gains) > 1 else ""
        print(f"| {row} |", " | ".join(cells), f"| {gain} |")
        before = psnr


if __name__ == "__main__":
    raise SystemExit(run_command("off_path", measure, show=show))
