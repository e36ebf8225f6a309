"""`reindrive sft`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from reindrive.config.command import several
from reindrive.config.console import say
from reindrive.config.files import digest_of
from reindrive.config.seeds import digest
from reindrive.data_builders.clips import ClipSampling, usable_sources
from reindrive.data_builders.latents import LatentCache
from reindrive.diffusion import NoiseLevel, draw_noise, shifted
from reindrive.generators.base import Generator, Prepared
from reindrive.generators.lora import Lora, LoraSize, find_adapter, load_adapter
from reindrive.generators.origin import Origin
from reindrive.generators.wan import WanVace, find_model, load_pipeline, save_pipeline
from reindrive.logs import SCENES_HELP
from reindrive.scene import Clip
from reindrive.training import Run, SupervisedConfig, fit


@dataclass(frozen=True, kw_only=True)
class SftConfig(SupervisedConfig):
    """Fine-tune a model to turn pseudo-images into the recorded video. The result is OUTPUT/model."""

    scenes: tuple[str, ...] = several(SCENES_HELP)
    model: str = "nano"
    """The starting model: nano, a hub id or a folder."""
    output: str = "runs/sft"
    steps: int = 300
    learning_rate: float = 3e-4
    warmup_steps: int = 20
    train: Literal["full", "lora"] = "full"
    """All weights of the main and VACE blocks, or a LoRA on both."""
    lora: LoraSize = LoraSize()
    clip: Clip = Clip()
    clips: ClipSampling = ClipSampling()
    noise_shift: float = 3.0
    """Above 1, training leans to high noise."""
    workers: int | None = None
    """Processes that render scenes; by default one per core, up to 8."""


def train(config: SftConfig) -> dict[str, Any]:
    """Return `model`, the folder of the fine-tuned pipeline, and `steps`."""
    sources, model = usable_sources(config.scenes, config.clip), find_model(config.model)
    run = Run(config, {"scenes": digest(*map(digest_of, sources)), "model": digest_of(model)})
    generator = WanVace.load(model, config, full_training=config.train == "full")
    run.claim_folder()
    cache = LatentCache(run.folder / "latents", sources, model, config.clip, config.clips, config.seed)
    cache.fill(generator, config.workers)
    lora = Lora(generator.network, config.lora, config.seed) if config.train == "lora" else None
    if lora is None:
        generator.network.requires_grad_(True)

    def loss(indices: list[int], seeds: list[torch.Generator]) -> Tensor:
        return flow_matching_loss(generator, *cache.batch(indices), seeds, config.noise_shift)

    run.start(generator.network)
    fit(run, config, len(cache.examples), loss, "Fine-tuning")
    pipeline = generator.pipeline
    if lora is not None:
        lora.export(run.folder / "adapter")
        Origin.of(model, config.clip).save(run.folder / "adapter")
        pipeline = _merged(config, find_adapter(str(run.folder)))
    save_pipeline(pipeline, run.folder / "model")
    say(f"Wrote {run.folder / 'model'}")
    return {"model": str(run.folder / "model"), "steps": run.step}


def flow_matching_loss(
    generator: Generator, clean: Tensor, prepared: Prepared, seeds: list[torch.Generator], shift: float
) -> Tensor:
    clean = clean.to(generator.compute.torch_device)
    noise = draw_noise(clean.shape[1:], seeds).to(clean.device)
    level = NoiseLevel.flow(shifted(torch.stack([torch.rand((), generator=seed) for seed in seeds]), shift), like=clean)
    return mse_loss(generator.predict(level.noised(clean, noise), level.timestep, prepared), noise - clean)


def _merged(config: SftConfig, adapter: Path) -> Any:
    """The base with the adapter added in fp32, since bf16 could round a small update away."""
    pipeline = load_pipeline(config.model, config.dtype, torch.float32)
    load_adapter(pipeline, adapter)
    pipeline.fuse_lora()
    pipeline.unload_lora_weights()
    return pipeline
