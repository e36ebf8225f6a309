"""`reindrive sft`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from rich.filesize import decimal
from torch import Tensor
from torch.nn.functional import mse_loss

from reindrive.config.command import several
from reindrive.config.console import say
from reindrive.config.errors import Problems
from reindrive.config.files import digest_of, require_space
from reindrive.config.seeds import digest
from reindrive.data_builders.clips import ClipSampling, usable_sources
from reindrive.data_builders.latents import LatentCache
from reindrive.diffusion import NoiseLevel, draw_noise, shifted
from reindrive.generators.base import Generator, Prepared
from reindrive.generators.lora import Lora, LoraSize, find_adapter, load_adapter
from reindrive.generators.origin import Origin
from reindrive.generators.sizes import TRAINED_BYTES, ModelSizes
from reindrive.generators.wan import WanVace, find_model, load_pipeline, save_pipeline
from reindrive.logs import SCENES_HELP, scene_digest
from reindrive.scene import Clip
from reindrive.scene.scene import PROMPT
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
    adam_epsilon: float = 1e-6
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
    cache: str | None = None
    """The folder for encoded clips, which runs may share; by default OUTPUT/latents."""
    zero_stage: Literal[2, 3] = 2
    """With --distributed deepspeed: 2 splits the optimiser and the gradients over the ranks, and 3 the weights too."""

    @property
    def splits_weights(self) -> bool:
        return self.distributed == "deepspeed" and self.zero_stage == 3

    @property
    def compiles(self) -> bool:
        return super().compiles and not self.splits_weights  # ZeRO-3 gathers in hooks, which break every graph


def train(config: SftConfig) -> dict[str, Any]:
    """Return `model`, the folder of the fine-tuned pipeline, and `steps`."""
    run, model, cache = _preflight(config)
    with run:
        generator = WanVace.load(model, config, full_training=config.train == "full")
        cache.fill(generator, run.ranks, config.workers)
        lora = Lora(generator.network, config.lora, config.seed) if config.train == "lora" else None
        if lora is None:
            generator.network.requires_grad_(True)

        def loss(indices: list[int], seeds: list[torch.Generator]) -> Tensor:
            return flow_matching_loss(generator, *cache.batch(generator, indices), seeds, config.noise_shift)

        def export() -> None:
            if lora is not None:
                lora.export(run.folder / "adapter")
                Origin.of(model, config.clip).save(run.folder / "adapter")
            pipeline = generator.pipeline if lora is None else _merged(config, find_adapter(str(run.folder)))
            save_pipeline(pipeline, run.folder / "model")

        generator.text(PROMPT)  # before the optimiser fills the GPU
        run.start(generator.network, zero_stage=config.zero_stage)
        fit(run, config, len(cache), loss, "Fine-tuning")
        with run.back_end.whole_weights():
            run.ranks.on_main(export)
    say(f"Wrote {run.folder / 'model'}")
    return {"model": str(run.folder / "model"), "steps": run.step}


def _preflight(config: SftConfig) -> tuple[Run, str, LatentCache]:
    problems, digests = Problems(), {}
    with problems.at():
        sources = usable_sources(config.scenes, config.clip)
        digests["scenes"] = digest(*map(scene_digest, sources))
    with problems.at():
        model = find_model(config.model)
        sizes = ModelSizes.of(model)
        digests["model"] = digest_of(model)
        sizes.require_fit(config.clip)
        if config.train == "lora":
            sizes.require_rank(config.lora)
    if config.splits_weights and config.train == "lora":
        problems.messages.append("zero_stage 3 is for --train full; a LoRA's state is small, so use zero_stage 2.")
    with problems.at():
        run = Run(config, digests)
        if len(digests) == 2:
            folder = Path(config.cache).expanduser() if config.cache else run.folder / "latents"
            cache = LatentCache(folder, sources, model, config.clip, config.clips, config.seed)
            if to_write := run.ranks.on_main(lambda: cache.bytes_to_write(sizes.latent_bytes(config.clip))):
                say(f"Encoded clips will take up to {decimal(to_write)} in {folder}.")
            run.ranks.on_main(lambda: require_space(folder, to_write, "the encoded clips"))
            trained = sizes.parameters if config.train == "full" else sizes.lora_per_rank * config.lora.rank
            exported = 4 * sizes.parameters + sizes.frozen_bytes
            run.require_space(TRAINED_BYTES * trained, exported + (0 if config.cache else to_write))
    problems.raise_any()
    return run, model, cache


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
