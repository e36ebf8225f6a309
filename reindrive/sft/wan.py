"""Wan-VACE's supervised stage: flow matching from pseudo-images to the recorded video."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from rich.filesize import decimal
from torch import Tensor
from torch.nn.functional import mse_loss

from reindrive.config.console import say
from reindrive.config.errors import Problems, UserError, require_at_least
from reindrive.config.files import digest_of, require_space
from reindrive.config.seeds import digest
from reindrive.data_builders.clips import ClipSampling, usable_sources
from reindrive.data_builders.latents import LatentCache
from reindrive.data_builders.round_trips import RoundTripCache
from reindrive.diffusion import NoiseLevel, draw_noise, shifted
from reindrive.generators.base import Generator, Prepared
from reindrive.generators.guides import Guides, require_widenable, widen
from reindrive.generators.lora import Lora, LoraSize, find_adapter, load_adapter
from reindrive.generators.origin import Origin
from reindrive.generators.sizes import TRAINED_BYTES, ModelSizes
from reindrive.generators.wan import WanVace, find_model, guides_of, load_pipeline, require_conditions, save_pipeline
from reindrive.logs import scene_digest
from reindrive.reconstruction.network import architecture_of, find_reconstruction
from reindrive.reconstruction.takes import TakeCache, TakeSettings
from reindrive.scene.scene import PROMPT
from reindrive.sft.task import Lesson, TaskConfig
from reindrive.training import Run


@dataclass(frozen=True, kw_only=True)
class WanConfig(TaskConfig):
    train: Literal["full", "lora"] = "full"
    """All weights of the main and VACE blocks, or a LoRA on both."""
    lora: LoraSize = LoraSize()
    clips: ClipSampling = ClipSampling()
    noise_shift: float = 3.0
    """Above 1, training leans to high noise."""
    reconstruction: str | None = None
    """Train on Gaussians from this network, not on LiDAR points: nano, or a `reconstruction` or `cotrain` run."""
    depth: str = "auto"
    """For reconstruction: auto, files, lidar or a depth model. Several, with commas, are dealt to the scenes."""
    guides: Guides = "both"
    """What the model reads beside the Gaussians' colour: none, their depth, or both depth and opacity."""
    shift_m: float = 4.0
    """The Gaussians are those of a rig that stood up to this far to either side."""


class WanTask:
    def __init__(self, config: WanConfig) -> None:
        self.config, problems = config, Problems()
        with problems.at():
            scenes = self._check_scenes()
        with problems.at():
            self.model = find_model(config.model)
            self.sizes = ModelSizes.of(self.model)
            self.sizes.require_own_settings(config, "freegen-full" if config.reconstruction else "paper")
            self.sizes.require_fit(config.clip)
            if config.reconstruction:
                require_widenable(config.model, guides_of(self.model), config.guides)
            else:
                require_conditions(self.model, None)
            if config.train == "lora":
                self.sizes.require_rank(config.lora)
        if config.splits_weights and config.train == "lora":
            problems.messages.append("zero_stage 3 is for --train full; a LoRA's state is small, so use zero_stage 2.")
        problems.raise_any()
        self.digests = {"scenes": scenes, "model": digest_of(self.model)}

    def _check_scenes(self) -> str:
        """Return the digest of all that the conditions are made from."""
        config, clips = self.config, self.config.clips
        if not config.reconstruction:
            for name in ("depth", "guides", "shift_m"):
                if getattr(config, name) != getattr(WanConfig, name):
                    raise UserError(f"{name} is for Gaussians; add --reconstruction, or leave it out.")
            self.sources = usable_sources(config.scenes, config.clip)
            return digest(*map(scene_digest, self.sources))
        for name in ("drop_share", "hidden_share", "reference_within", "completion"):
            if getattr(clips, name) != getattr(ClipSampling, name):
                raise UserError(f"clips.{name} is for LiDAR points, and does nothing to Gaussians; leave it out.")
        require_at_least(0, shift_m=config.shift_m)
        views = architecture_of(network := find_reconstruction(config.reconstruction)).views
        settings = TakeSettings(config.clip, 1, views, clips.per_scene, clips.cameras, config.depth, config.seed)
        self.takes = TakeCache(config.scenes, settings)
        return digest(self.takes.digest, digest_of(network))

    def require_space(self, run: Run) -> None:
        config, sizes = self.config, self.sizes
        folder = Path(config.cache).expanduser() if config.cache else run.folder / "latents"
        self.cache = (
            RoundTripCache(folder, self.takes, self.model, config.reconstruction, config.shift_m, config.clips)
            if config.reconstruction
            else LatentCache(folder, self.sources, self.model, config.clip, config.clips, config.seed)
        )
        if to_write := run.ranks.on_main(lambda: self.cache.bytes_to_write(sizes.latent_bytes(config.clip))):
            say(f"Encoded clips will take up to {decimal(to_write)} in {folder}.")
        run.ranks.on_main(lambda: require_space(folder, to_write, "the encoded clips"))
        trained = sizes.parameters if config.train == "full" else sizes.lora_per_rank * config.lora.rank
        exported = 4 * sizes.parameters + sizes.frozen_bytes
        run.require_space(TRAINED_BYTES * trained, exported + (0 if config.cache else to_write))

    def load(self, run: Run) -> Lesson:
        config, cache = self.config, self.cache
        generator = WanVace.load(self.model, config, full_training=config.train == "full")
        if config.reconstruction:
            widen(generator.network, config.guides)
        cache.fill(generator, run.ranks, config.workers)
        lora = Lora(generator.network, config.lora, config.seed) if config.train == "lora" else None
        if lora is None:
            generator.network.requires_grad_(True)
        elif config.reconstruction:  # no LoRA reaches the new channels
            generator.network.vace_patch_embedding.float().requires_grad_(True)

        def loss(indices: list[int], seeds: list[torch.Generator]) -> Tensor:
            return flow_matching_loss(generator, *cache.batch(generator, indices), seeds, config.noise_shift)

        def export() -> None:
            pipeline = generator.pipeline
            if lora is not None:
                lora.export(adapter := run.folder / "adapter")
                Origin.of(self.model, config.clip).save(adapter)
                pipeline = _merged(config, find_adapter(str(adapter)))
                if config.reconstruction:
                    widen(pipeline.transformer, config.guides)
                    trained = generator.network.vace_patch_embedding.state_dict()
                    pipeline.transformer.vace_patch_embedding.load_state_dict(trained)
                    shutil.rmtree(adapter)  # without those weights it is not what was trained
            save_pipeline(pipeline, run.folder / "model")

        generator.text(PROMPT)  # before the optimiser fills the GPU
        return Lesson(generator.network, len(cache), loss, export)


def flow_matching_loss(
    generator: Generator, clean: Tensor, prepared: Prepared, seeds: list[torch.Generator], shift: float
) -> Tensor:
    clean = clean.to(generator.compute.torch_device)
    noise = draw_noise(clean.shape[1:], seeds).to(clean.device)
    level = NoiseLevel.flow(shifted(torch.stack([torch.rand((), generator=seed) for seed in seeds]), shift), like=clean)
    return mse_loss(generator.predict(level.noised(clean, noise), level.timestep, prepared), noise - clean)


def _merged(config: WanConfig, adapter: Path) -> Any:
    """The base with the adapter added in fp32, since bf16 could round a small update away."""
    pipeline = load_pipeline(config.model, config.dtype, torch.float32)
    load_adapter(pipeline, adapter)
    pipeline.fuse_lora()
    pipeline.unload_lora_weights()
    return pipeline
