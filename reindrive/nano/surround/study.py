"""`python -m reindrive.nano.surround.study`: the ablations and experiments of docs/surround.md."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torch import Tensor

from reindrive.config.command import run_command, several
from reindrive.config.compute import Compute
from reindrive.config.errors import UserError, require_positive, unknown
from reindrive.config.files import make_folder, write_text
from reindrive.generate.surround_sampling import SurroundSampler
from reindrive.generators.surround.model import Surround
from reindrive.nano.surround import takes
from reindrive.nano.surround.measures import Examiner, generated, write_sheet
from reindrive.nano.surround.pictures import Pictures
from reindrive.nano.surround.probes import Probe, average_precision, classify, detect, train_classifier, train_detector
from reindrive.nano.surround.table import show
from reindrive.nano.surround.takes import boxes_of, layout_of
from reindrive.nano.surround.train import BACKBONE, scaled, sft_recipe
from reindrive.sft.train import SftConfig
from reindrive.sft.train import train as train_sft
from reindrive.training import SupervisedConfig

ARMS = {
    "frozendrive": ("frozendrive",),
    "frozendrive-separate-views": ("frozendrive", "--surround.cross_view", "false"),
    "frozendrive-plain-loss": ("frozendrive", "--surround.rare_weight", "0"),
    "frozendrive-tuned-backbone": ("frozendrive", "--surround.tune_backbone", "true"),
    "panacea-image": ("panacea",),
    "panacea-image-separate-views": ("panacea", "--surround.cross_view", "false"),
    "panacea": ("panacea-video",),
    "panacea-one-stage": ("panacea-video", "--surround.stage", "single"),
}
"""Each is a recipe of `sft` and its options."""
WITH_WEATHER = ("frozendrive", "frozendrive-tuned-backbone", "panacea")
PARTS = ("truth", *ARMS, "night-detector")
PROBE = SupervisedConfig(
    output="",
    steps=800,
    batch=64,
    micro_batch=64,
    learning_rate=4e-3,
    warmup_steps=30,
    decay_share=0.5,
    precision="fp32",
)
PROBE_SEEDS, PICTURE_SEEDS = 13_000, 40_000
DARKENING = 0.2
"""Of the control that is made without a generator: about as dark as the true nights."""


@dataclass(frozen=True, kw_only=True)
class StudyConfig(Compute):
    """Train both methods and their controls on clear days, and measure them on held-out streets. It resumes."""

    output: str = "runs/surround-study"
    """The folder for every run, figure and picture. Several processes may share it, each with its own parts."""
    parts: tuple[str, ...] = several(f"Any of {', '.join(PARTS)}.", PARTS)
    backbone: str = BACKBONE
    """The small Stable Diffusion to start from."""
    first_seed: int = 100
    """Of the 100 streets that are measured. Tune on those from 200."""
    scale: float = 1.0
    """Multiplies every count of steps and scenes."""
    workers: int | None = None
    """Processes that render scenes; by default one per core, up to 8."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(scale=self.scale)
        if strange := [part for part in self.parts if part not in PARTS]:
            raise UserError(unknown("part", strange[0], PARTS))


def study(config: StudyConfig) -> dict[str, Any]:
    """Return the figures of every row that the folder has by now."""
    lab = Lab(config)
    for part in config.parts:
        if not (file := lab.results / f"{part}.json").exists():
            special = {"truth": lab.truth, "night-detector": lab.night_detector}
            write_text(file, json.dumps(special.get(part, partial(lab.measured, part))()))
    files = [file for part in PARTS if (file := lab.results / f"{part}.json").exists()]
    return {name: row for file in files for name, row in json.loads(file.read_bytes()).items()}


class Lab:
    def __init__(self, config: StudyConfig) -> None:
        self.config, self.folder = config, Path(config.output).expanduser()
        self.results = make_folder(self.folder / f"results-{config.first_seed}-x{config.scale:g}")

    def recipe(self, arm: str) -> SftConfig:
        name, *options = ARMS[arm]
        start = self.trained("panacea-image") if arm == "panacea" else self.config.backbone
        recipe = sft_recipe(name, self.folder / arm, self.config, "--model", str(start), *options)
        if arm == "panacea-one-stage":  # as many steps as both stages together, and the image stage's sampling
            first = self.recipe("panacea-image")
            surround = replace(first.surround, stage="single")
            return replace(recipe, steps=recipe.steps + first.steps, surround=surround)
        return recipe

    def trained(self, arm: str) -> Path:
        with self._alone(arm):
            if not (model := self.folder / arm / "model").exists():
                train_sft(self.recipe(arm))
        return model

    def sampler(self, arm: str) -> SurroundSampler:
        model = Surround.load(self.trained(arm), self.config)
        return SurroundSampler(model, model.card.solver_steps, model.card.guidance, redraws_first=True)

    def measured(self, arm: str) -> dict[str, Any]:
        """The arm's row, and those of the controls that differ from it only in sampling."""
        sampler, examiner, layout = self.sampler(arm), self.examiner, layout_of(self.held_out)
        videos = {arm: generated(sampler, layout)}
        if arm in ("frozendrive", "panacea"):
            videos[f"{arm}-separate-frames"] = generated(replace(sampler, across_frames=False), layout)
            videos[f"{arm}-recorded-start"] = generated(sampler, layout, first=self.held_out["images"][:, 0])
        rows = {name: examiner.videos(own) for name, own in videos.items()}
        for name, own in videos.items():
            write_sheet(self.results / f"{name}.png", [*own[0], *own[1:4, 0]])
        if arm in WITH_WEATHER:
            rows[arm] |= examiner.moved_boxes(sampler) | examiner.weathers(sampler, self.results / f"{arm}-weather.png")
        return rows

    def truth(self) -> dict[str, Any]:
        """What the measures give for true images, which is the best that they can tell."""
        examiner, held_out, pictures = self.examiner, self.held_out, self.pictures("held-out", self.seeds)
        write_sheet(self.results / "truth.png", [*held_out["images"][0], *held_out["images"][1:4, 0]])
        firsts = {"clear": held_out["images"][:, 0], "night": held_out["night"][:, 0]}
        row = {f"{weather}_share": examiner.shares(images, weather) for weather, images in firsts.items()}
        right = classify(examiner.classifier, pictures.images) == pictures.variants
        more = {"classifier_accuracy": 100 * float(right.float().mean())}
        more_night = {"night_vehicle_ap": examiner.night_ap(held_out["night"])}
        return {"truth": examiner.videos(held_out["images"]) | row | more | more_night}

    def night_detector(self) -> dict[str, Any]:
        """Detectors of equal steps on the same streets, half of whose images differ, on true held-out images."""
        stills = self.stills
        added: dict[str, Callable[[], Tensor]] = {
            "clear": lambda: stills["images"],
            "darkened": lambda: (stills["images"] * DARKENING).byte(),
            "generated-night": lambda: generated(self.sampler("frozendrive"), layout_of(stills), "night"),
            "true-night": lambda: stills["night"],
        }
        tests, rows = {"night": self.held_out["night"], "day": self.held_out["images"][:, :1]}, {}
        for name, images in added.items():
            second, truth = images(), boxes_of(self.held_out, 1)
            detectors = [self.detector(name, second, seed) for seed in range(2)]
            rows[f"detector-{name}"] = {
                f"{kind}_ap_by_{time}": [
                    average_precision(detect(d, shown.flatten(0, 2)), truth, kind) for d in detectors
                ]
                for time, shown in tests.items()
                for kind in ("vehicle", "pedestrian")
            }
        return rows

    def detector(self, name: str, added: Tensor, seed: int) -> Probe:
        images = torch.cat([self.stills["images"], added]).flatten(0, 2)
        truth = boxes_of(self.stills).mapped(lambda tensor: torch.cat([tensor, tensor]))
        with self._alone(f"detector-{name}-{seed}"):
            return train_detector(self._probe(f"detector-{name}-{seed}", seed), images, truth)

    @cached_property
    def examiner(self) -> Examiner:
        pictures = self.pictures("classifier", self._seeds(PICTURE_SEEDS, 900))
        with self._alone("classifier"):
            classifier = train_classifier(self._probe("classifier", 0), pictures.images, pictures.variants)
        return Examiner(self.held_out, self.detector("true-night", self.stills["night"], 0), classifier)

    @property
    def seeds(self) -> range:
        return self._seeds(self.config.first_seed, 100)

    @cached_property
    def held_out(self) -> takes.Takes:
        with self._alone("held-out"):
            return takes.cached(self._file("held-out", self.seeds), takes.held_out, self.seeds, self.config.workers)

    @cached_property
    def stills(self) -> takes.Takes:
        seeds = self._seeds(PROBE_SEEDS, 200)
        with self._alone("stills"):
            return takes.cached(self._file("stills", seeds), takes.stills, seeds, self.config.workers)

    def pictures(self, name: str, seeds: range) -> Pictures:
        with self._alone(f"pictures-{name}"):
            return Pictures.cached(self._file(f"pictures-{name}", seeds), seeds, self.config.workers)

    def _alone(self, name: str) -> FileLock:
        """Waits while another process makes the same thing."""
        return FileLock(self.folder / f".{name}.lock")

    def _seeds(self, first: int, count: int) -> range:
        return range(first, first + scaled(count, self.config.scale))

    def _file(self, name: str, seeds: range) -> Path:
        return self.folder / f"{name}-{seeds[0]}-{seeds[-1]}.safetensors"

    def _probe(self, name: str, seed: int) -> SupervisedConfig:
        steps = scaled(PROBE.steps, self.config.scale)
        return replace(PROBE, output=str(self.folder / name), steps=steps, seed=seed, device=self.config.device)


if __name__ == "__main__":
    sys.exit(run_command("nano.surround.study", study, show=show))
