"""`reindrive nano`. After the VAE, each stage is the command that users run at full size."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from reindrive.config.console import say
from reindrive.config.files import WEIGHTS, staged
from reindrive.data_builders.clips import ClipSampling
from reindrive.data_builders.triplets import TripletConfig, build_triplets
from reindrive.generators.wan import load_pipeline, save_pipeline
from reindrive.nano.pipeline import untrained_pipeline
from reindrive.nano.vae import VaeConfig, train_vae
from reindrive.reward.judge import Architecture
from reindrive.reward.train import JudgeConfig
from reindrive.reward.train import train as train_judge
from reindrive.sft.train import SftConfig
from reindrive.sft.train import train as train_sft
from reindrive.training.settings import check_folder, record_settings

# Seeds from 10000 train the models. Scenario sets use lower ones, so that RL meets only new streets.
SFT = SftConfig(
    scenes=("synthetic:10000-10419",),
    clips=ClipSampling(per_scene=6, variants=4),
    steps=4800,
    optimizer="muon",
    learning_rate=2e-3,
    warmup_steps=100,
    decay_share=0.8,
    batch=32,
    micro_batch=32,
    compile=False,
)
TRIPLETS = TripletConfig(scenes=("synthetic:11000-11059",), clips_per_scene=4, wide_damage=False)
JUDGE = JudgeConfig(triplets="", architecture=Architecture(blocks=9))


@dataclass(frozen=True, kw_only=True)
class NanoConfig:
    """Retrain the bundled model and judge from random weights, on ordinary synthetic driving. It resumes."""

    output: str = "runs/nano"
    """The folder for every stage. The results are weights/models/nano and weights/judges/nano within it."""
    scale: float = 1.0
    """Multiplies every stage's steps and scenes."""
    install: bool = False
    """Replace the package's own weights with the results."""


def train(config: NanoConfig) -> dict[str, Any]:
    """Return the folders of the `model` and the `judge`."""
    folder, settings = Path(config.output).expanduser(), replace(config, install=False)
    check_folder(folder, settings, {})  # finished stages are skipped, so they must be of this scale
    record_settings(folder, settings, {})
    start, model, judge = folder / "untrained", folder / "weights/models/nano", folder / "weights/judges/nano"
    if not start.exists():
        save_pipeline(untrained_pipeline(train_vae(_scaled(VaeConfig(), folder / "vae", config.scale)), seed=0), start)
    if not model.exists():
        trained = train_sft(replace(_scaled(SFT, folder / "sft", config.scale), model=str(start)))["model"]
        pipeline = load_pipeline(trained, torch.float32, torch.float32)
        for weight in (*pipeline.transformer.parameters(), *pipeline.vae.parameters()):
            weight.data = weight.data.half()  # halves the download; diffusers casts as it loads
        save_pipeline(pipeline, model)
    if not (folder / "triplets").exists():
        build_triplets(replace(_scaled(TRIPLETS, folder / "triplets", config.scale), model=str(model)))
    train_judge(replace(_scaled(JUDGE, folder / "judge", config.scale), triplets=str(folder / "triplets")))
    with staged(judge) as new:
        shutil.copytree(folder / "judge", new, ignore=lambda _, names: [n for n in names if not n.startswith("judge.")])
    if config.install:
        for result in (model, judge):
            with staged(WEIGHTS / result.relative_to(folder / "weights")) as new:
                shutil.copytree(result, new)
    say(f"Wrote {model} and {judge}")
    return {"model": str(model), "judge": str(judge)}


def _scaled(stage: Any, output: Path, scale: float) -> Any:
    changes: dict[str, Any] = {"output": str(output)}
    if hasattr(stage, "steps"):
        changes["steps"] = max(round(scale * stage.steps), 1)
    if hasattr(stage, "scenes"):
        first, last = map(int, stage.scenes[0].removeprefix("synthetic:").split("-"))
        changes["scenes"] = (f"synthetic:{first}-{first + max(round(scale * (last - first)), 1)}",)
    return replace(stage, **changes)
