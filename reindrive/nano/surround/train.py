"""`reindrive nano-surround`. After the backbone, each stage is `reindrive sft` with a shipped recipe."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file

from reindrive.config.command import parse
from reindrive.config.console import say
from reindrive.config.errors import require_positive
from reindrive.config.files import WEIGHTS, staged
from reindrive.generators.surround.card import WEIGHTS_FILE, Card
from reindrive.generators.wan import save_pipeline
from reindrive.nano.surround.backbone import train_backbone, train_vae
from reindrive.nano.surround.pictures import Pictures
from reindrive.sft.train import SftConfig
from reindrive.sft.train import train as train_sft
from reindrive.training import SupervisedConfig
from reindrive.training.settings import check_folder, record_settings

BACKBONE = "nano-sd"
FIRST_SEED, SCENES = 20_000, 10_000
MUON = SupervisedConfig(
    output="", steps=1, optimizer="muon", learning_rate=3e-3, warmup_steps=40, decay_share=0.6, checkpoint_every=2000
)
VAE = replace(MUON, steps=6000, batch=3, learning_rate=2e-3, decay_share=0.8, checkpoint_every=1000)
VAE_PICTURES = 2400
UNET = replace(MUON, steps=2900, batch=192, micro_batch=192)


@dataclass(frozen=True, kw_only=True)
class SurroundNanoConfig:
    """Retrain the bundled surround-view models from random weights. It resumes, and wants a GPU."""

    output: str = "runs/nano-surround"
    """The folder for every stage. The results are in weights/ within it."""
    scale: float = 1.0
    """Multiplies every stage's steps and scenes."""
    workers: int | None = None
    """Processes that render scenes; by default one per core, up to 8."""
    install: bool = False
    """Replace the package's own weights with the results."""

    def __post_init__(self) -> None:
        require_positive(scale=self.scale)


def train(config: SurroundNanoConfig) -> dict[str, Any]:
    """Return the folders of `nano-sd`, `frozendrive` and `panacea`."""
    folder, settings = Path(config.output).expanduser(), replace(config, install=False)
    check_folder(folder, settings, {})
    record_settings(folder, settings, {})
    backbone = pretrain(config)

    def stage(recipe: str, model: str | Path) -> str:
        return str(train_sft(sft_recipe(recipe, folder / recipe, config, "--model", str(model)))["model"])

    panacea = stage("panacea-video", stage("panacea", backbone))
    results = {BACKBONE: backbone}
    for name, trained in {"frozendrive": stage("frozendrive", backbone), "panacea": panacea}.items():
        results[name] = halved(Path(trained), folder / "weights" / name)
    if config.install:
        for name, result in results.items():
            with staged(WEIGHTS / "models" / name) as new:
                shutil.copytree(result, new)
                if name != BACKBONE:
                    replace(Card.read(new), backbone=BACKBONE).write(new)
    say(f"Wrote {folder / 'weights'}")
    return {name: str(result) for name, result in results.items()}


def pictures_of(config: SurroundNanoConfig) -> Pictures:
    seeds = range(FIRST_SEED, FIRST_SEED + scaled(SCENES, config.scale))
    return Pictures.cached(Path(config.output).expanduser() / "pictures.safetensors", seeds, config.workers)


def pretrain(config: SurroundNanoConfig) -> Path:
    """The folder of the backbone."""
    folder = Path(config.output).expanduser()
    if not (backbone := folder / "weights" / BACKBONE).exists():
        pictures = pictures_of(config)
        vae, unet = (
            replace(stage, output=str(folder / name), steps=scaled(stage.steps, config.scale))
            for name, stage in (("vae", VAE), ("unet", UNET))
        )
        pipeline = train_backbone(unet, pictures, train_vae(vae, pictures.images[:VAE_PICTURES]))
        for weight in (*pipeline.unet.parameters(), *pipeline.vae.parameters()):
            weight.data = weight.data.half()  # halves the download; diffusers casts as it loads, unlike transformers
        save_pipeline(pipeline, backbone)
    return backbone


def sft_recipe(name: str, output: Path, config: Any, *options: str) -> SftConfig:
    """A shipped recipe at `config.scale`, with its clips in a folder that all stages share."""
    recipe = parse("sft", SftConfig, ["--config", name, *options])[0]
    seeds, plus, variant = recipe.scenes[0].removeprefix("synthetic:").partition("+")
    first, last = map(int, seeds.split("-"))
    return replace(
        recipe,
        scenes=(f"synthetic:{first}-{first + scaled(last - first + 1, config.scale) - 1}{plus}{variant}",),
        steps=scaled(recipe.steps, config.scale),
        output=str(output),
        cache=str(output.parent / "clips"),
        workers=config.workers,
    )


def halved(model: Path, target: Path) -> Path:
    with staged(target) as new:
        Card.read(model).write(new)
        save_file({key: value.half() for key, value in load_file(model / WEIGHTS_FILE).items()}, new / WEIGHTS_FILE)
    return target


def scaled(count: int, scale: float) -> int:
    return max(round(count * scale), 1)
