"""Wan-VACE on stock diffusers classes. The bundled small model and the full one load through the same lines."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import torch
from diffusers import WanVACEPipeline, WanVACETransformer3DModel
from torch import Tensor

from reindrive.config.compute import Compute
from reindrive.config.errors import UserError, loading_model
from reindrive.config.files import find_weights, portable_name, staged
from reindrive.diffusion import sample
from reindrive.generators.base import LatentGrid, Prepared
from reindrive.generators.difference import add_difference, base_of, guides_of_difference, is_difference
from reindrive.generators.guides import KEY, PER_GUIDE, Guides, guide_count, require_kind, with_geometry
from reindrive.generators.kernels import TEXT_TOKENS, accelerate_blocks
from reindrive.generators.pixels import to_signal, to_videos, use_channels_last
from reindrive.generators.surround.card import refuse_surround
from reindrive.render import Condition


def find_model(name: str) -> str:
    """The folder or hub id of a model: a bundled name, a pipeline folder, an `sft` run's folder or a hub id."""
    refuse_surround(name)
    source = find_weights(name, "models")
    for folder in (Path(source), Path(source) / "model"):
        if (folder / "model_index.json").is_file() or is_difference(folder):
            return str(folder.resolve())
    if Path(source).exists() or Path(source).is_absolute() or source.count("/") != 1 or Path(source).parent.is_dir():
        raise UserError(
            f"model '{name}' is not nano, a hub id or a folder with model_index.json. Check the path given to --model."
        )
    return source


def guides_of(source: str) -> Guides | None:
    """None for a model of pseudo-images. Only its configuration is read."""
    if is_difference(source):
        return guides_of_difference(source)
    with loading_model(source):
        guides: Guides | None = WanVACETransformer3DModel.load_config(source, subfolder="transformer").get(KEY)
    return guides


def require_conditions(source: str, reconstruction: str | None) -> None:
    """Refuse a model that was trained on the other kind of condition, without loading it."""
    require_kind(f"model '{portable_name(source, 'models')}'", guides_of(source), gaussians=bool(reconstruction))


def load_pipeline(name: str, dtype: torch.dtype, transformer_dtype: torch.dtype) -> Any:
    """Diffusers keeps the time embedder, the scale-shift tables and the rotary buffers in fp32 as it loads."""
    dtypes = {"default": dtype, "transformer": transformer_dtype, "vae": torch.float32}
    with loading_model(name):
        pipeline = WanVACEPipeline.from_pretrained(base_of(source := find_model(name)), dtype=dtypes)
    if not isinstance(pipeline.transformer, WanVACETransformer3DModel) or pipeline.transformer_2 is not None:
        raise UserError(f"model '{name}' is not Wan2.1-VACE; use one like Wan-AI/Wan2.1-VACE-1.3B-diffusers.")
    if is_difference(source):
        add_difference(pipeline.transformer, source)
    return pipeline


def save_pipeline(pipeline: Any, folder: Path) -> None:
    for weight in pipeline.vae.parameters():
        weight.data = weight.data.contiguous()  # safetensors stores no other layout
    with staged(folder) as new:
        pipeline.save_pretrained(new)
        # Diffusers notes where each part was loaded from, which would publish the trainer's paths with the model.
        for file in (new / "model_index.json", *new.glob("*/config.json")):
            settings = json.loads(file.read_bytes())
            settings.pop("_name_or_path", None)
            file.write_text(json.dumps(settings, indent=2) + "\n", encoding="utf-8")


class WanVace:
    def __init__(self, pipeline: Any, compute: Compute) -> None:
        self.pipeline, self.compute, self.device = pipeline, compute, compute.torch_device
        self.scheduler = pipeline.scheduler
        self.grid = LatentGrid(pipeline.vae_scale_factor_spatial, pipeline.vae_scale_factor_temporal, 1)
        self.vae = pipeline.vae.to(self.device).requires_grad_(False)
        self.network = pipeline.transformer.to(self.device).requires_grad_(False)
        self._accelerate()
        clock = self.network.condition_embedder.time_embedder
        clock.forward = torch.autocast(self.device.type, enabled=False)(clock.forward)
        self.texts: dict[str, Tensor] = {}
        self._blanks: dict[tuple[int, int, int], Tensor] = {}

    @classmethod
    def load(cls, name: str, compute: Compute, full_training: bool = False) -> Self:
        """Weights that will be trained are loaded in fp32, since small updates round away in bf16."""
        return cls(load_pipeline(name, compute.dtype, torch.float32 if full_training else compute.dtype), compute)

    @property
    def guides(self) -> Guides | None:
        """None for a model of pseudo-images."""
        guides: Guides | None = self.network.config.get(KEY)
        return guides

    def prepare(self, *conditions: Condition) -> Prepared:
        if {(len(condition.control), condition.prompt) for condition in conditions} != {(1, conditions[0].prompt)}:
            raise ValueError("Wan-VACE takes conditions of one view each, and of one prompt in a batch")
        for condition in conditions:
            require_kind("the model", self.guides, gaussians=condition.geometry is not None)
        videos = torch.cat([condition.control for condition in conditions])
        latents = self.encode(videos, torch.cat([condition.reference for condition in conditions]))
        if geometry := [condition.geometry for condition in conditions if condition.geometry is not None]:
            latents = with_geometry(latents, torch.cat(geometry), self.grid)
        return self.prepare_encoded(latents, conditions[0].prompt)

    @torch.no_grad()
    def prepare_encoded(self, latents: Tensor, prompt: str) -> Prepared:
        """VACE's control for an all-white mask: nothing kept, the pseudo-images to regenerate, and the mask.

        Channels beyond the VAE's are guides, of which those that the model reads come last.
        """
        channels, (frames, rows, columns), grid = self.vae.config.z_dim, latents.shape[2:], self.grid
        latents, guides = latents.to(self.device).tensor_split([channels], dim=1)
        size = ((frames - 2) * grid.frames_per_cell + 1, rows * grid.cell_px, columns * grid.cell_px)
        if size not in self._blanks:
            self._blanks[size] = self._encode(latents.new_zeros(1, 3, *size))
        # The reference frame is kept, and has no mask.
        control = latents.new_zeros(len(latents), 2 * channels + self.grid.cell_px**2, *latents.shape[2:])
        control[:, :channels, :1], control[:, :channels, 1:] = latents[:, :, :1], self._blanks[size]
        control[:, channels : 2 * channels, 1:], control[:, 2 * channels :, 1:] = latents[:, :, 1:], 1
        if self.guides:
            control = torch.cat([control, guides[:, : guide_count(self.guides) * PER_GUIDE]], dim=1)
        return Prepared(control, self.text(prompt), latents.shape[1:])

    @torch.no_grad()
    def text(self, prompt: str) -> Tensor:
        """The prompt's tokens and one token of padding, which `PaddedTextAttention` counts for all the padding."""
        if prompt not in self.texts:
            # The full text encoder takes 11 GB, so it only visits the accelerator.
            encoder = self.pipeline.text_encoder
            home = encoder.device
            encoder.to(self.device)
            padded, _ = self.pipeline.encode_prompt(
                prompt, do_classifier_free_guidance=False, max_sequence_length=TEXT_TOKENS, device=self.device
            )
            encoder.to(home)
            self.texts[prompt] = padded[:, : int(padded.any(-1).sum()) + 1].clone()
        return self.texts[prompt]

    @torch.no_grad()
    def encode(self, videos: Tensor, references: Tensor) -> Tensor:
        reference, frames = (
            torch.cat([self._encode(to_signal(part.to(self.device))) for part in clips.split(self.compute.micro_batch)])
            for clips in (references[:, None], videos)
        )
        return torch.cat([reference, frames], dim=2)

    @torch.no_grad()
    def decode(self, latents: Tensor, rounded: bool = True) -> Tensor:
        mean, deviation = self._statistics()
        parts = (latents[:, :, self.grid.reference_frames :] * deviation + mean).split(self.compute.micro_batch)
        return torch.cat([to_videos(self._decode(part), rounded) for part in parts])

    def solve(self, noise: Tensor, prepared: Prepared, steps: int) -> Tensor:
        size = self.compute.micro_batch
        parts = [slice(first, first + size) for first in range(0, len(noise), size)]
        prepared = replace(prepared, control=prepared.control.to(self.device, self.compute.dtype))

        def predict(latents: Tensor, timestep: Tensor) -> Tensor:
            return torch.cat([self.predict(latents[part], timestep[part], prepared.rows(part)) for part in parts])

        return sample(predict, noise, self.scheduler, steps)

    def predict(self, noisy: Tensor, timestep: Tensor, prepared: Prepared) -> Tensor:
        """The velocity, `noise - clean`."""
        dtype = self.compute.dtype
        control, text = (
            x.to(self.device, dtype).expand(len(noisy), *x.shape[1:]) for x in (prepared.control, prepared.text)
        )
        with self.compute.autocast():
            return self.network(noisy.to(dtype), timestep, text, control_hidden_states=control).sample.float()

    def _accelerate(self) -> None:
        use_channels_last(self.vae)
        accelerate_blocks(self.network, self.compute)

    def _encode(self, signal: Tensor) -> Tensor:
        mean, deviation = self._statistics()
        return (self.vae.encode(signal).latent_dist.mode() - mean) / deviation

    def _decode(self, latents: Tensor) -> Tensor:
        with self.compute.autocast():
            return self.vae.decode(latents).sample

    def _statistics(self) -> Tensor:
        values = [self.vae.config.latents_mean, self.vae.config.latents_std]
        return torch.tensor(values, device=self.device)[..., None, None, None]
