"""Wan-VACE on stock diffusers classes. The bundled small model and the full one load through the same lines."""

import json
import math
from pathlib import Path
from typing import Any

import torch
from diffusers import WanVACEPipeline, WanVACETransformer3DModel
from diffusers.models.transformers.transformer_wan import WanAttnProcessor
from torch import Tensor

from reindrive.config.compute import Compute
from reindrive.config.errors import UserError, loading_model
from reindrive.config.files import find_weights, staged
from reindrive.generators.base import LatentGrid, Prepared
from reindrive.generators.pixels import to_signal, to_videos, use_channels_last
from reindrive.render import Condition

TEXT_TOKENS = 512
"""What the stock pipeline pads prompts to. `encode_prompt` alone would pad to 226, with another result."""


def find_model(name: str) -> str:
    """The folder or hub id of a model: a bundled name, a pipeline folder, an `sft` run's folder or a hub id."""
    source = find_weights(name, "models")
    for folder in (Path(source), Path(source) / "model"):
        if (folder / "model_index.json").is_file():
            return str(folder.resolve())
    if Path(source).exists() or Path(source).is_absolute() or source.count("/") != 1 or Path(source).parent.is_dir():
        raise UserError(
            f"model '{name}' is not nano, a hub id or a folder with model_index.json. Check the path given to --model."
        )
    return source


def load_pipeline(name: str, dtype: torch.dtype, transformer_dtype: torch.dtype) -> Any:
    """Diffusers keeps the time embedder, the scale-shift tables and the rotary buffers in fp32 as it loads."""
    dtypes = {"default": dtype, "transformer": transformer_dtype, "vae": torch.float32}
    with loading_model(name):
        pipeline = WanVACEPipeline.from_pretrained(find_model(name), dtype=dtypes)
    if not isinstance(pipeline.transformer, WanVACETransformer3DModel) or pipeline.transformer_2 is not None:
        raise UserError(f"model '{name}' is not Wan2.1-VACE; use one like Wan-AI/Wan2.1-VACE-1.3B-diffusers.")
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
        use_channels_last(self.vae)
        self.network = pipeline.transformer.to(self.device).requires_grad_(False)
        for block in (*self.network.blocks, *self.network.vace_blocks):
            block.attn2.set_processor(PaddedTextAttention())
        clock = self.network.condition_embedder.time_embedder
        clock.forward = torch.autocast(self.device.type, enabled=False)(clock.forward)
        if compute.gradient_checkpointing:
            self.network.enable_gradient_checkpointing()
        if compute.compile or (compute.compile is None and self.device.type == "cuda"):
            # Kinds of block, times gradient modes, times batch sizes pass the default limit, which means eager.
            torch._dynamo.config.recompile_limit = max(torch._dynamo.config.recompile_limit, 64)
            self.network.compile_repeated_blocks()
        self._texts: dict[str, Tensor] = {}
        self._blanks: dict[torch.Size, Tensor] = {}

    @staticmethod
    def load(name: str, compute: Compute, full_training: bool = False) -> "WanVace":
        """Weights that will be trained are loaded in fp32, since small updates round away in bf16."""
        return WanVace(load_pipeline(name, compute.dtype, torch.float32 if full_training else compute.dtype), compute)

    @torch.no_grad()
    def prepare(self, *conditions: Condition) -> Prepared:
        """VACE's control for an all-white mask: nothing kept, the pseudo-images to regenerate, and the mask."""
        if {(len(condition.control), condition.prompt) for condition in conditions} != {(1, conditions[0].prompt)}:
            raise ValueError("Wan-VACE takes conditions of one view each, and of one prompt in a batch")
        videos = torch.cat([condition.control for condition in conditions])
        latents = self.encode(videos, torch.cat([condition.reference for condition in conditions]))
        size, channels = videos.shape[1:4], latents.shape[1]
        if size not in self._blanks:
            self._blanks[size] = self._encode(latents.new_zeros(1, 3, *size))
        # The reference frame is kept, and has no mask.
        control = latents.new_zeros(len(latents), 2 * channels + self.grid.cell_px**2, *latents.shape[2:])
        control[:, :channels, :1], control[:, :channels, 1:] = latents[:, :, :1], self._blanks[size]
        control[:, channels : 2 * channels, 1:], control[:, 2 * channels :, 1:] = latents[:, :, 1:], 1
        return Prepared(control, self.text(conditions[0].prompt), latents.shape[1:])

    @torch.no_grad()
    def text(self, prompt: str) -> Tensor:
        """The prompt's tokens and one token of padding, which `PaddedTextAttention` counts for all the padding."""
        if prompt not in self._texts:
            # The full text encoder takes 11 GB, so it only visits the accelerator.
            encoder = self.pipeline.text_encoder
            home = encoder.device
            encoder.to(self.device)
            padded, _ = self.pipeline.encode_prompt(
                prompt, do_classifier_free_guidance=False, max_sequence_length=TEXT_TOKENS, device=self.device
            )
            encoder.to(home)
            self._texts[prompt] = padded[:, : int(padded.any(-1).sum()) + 1].clone()
        return self._texts[prompt]

    @torch.no_grad()
    def encode(self, videos: Tensor, references: Tensor) -> Tensor:
        reference, frames = (
            torch.cat([self._encode(to_signal(part.to(self.device))) for part in clips.split(self.compute.micro_batch)])
            for clips in (references[:, None], videos)
        )
        return torch.cat([reference, frames], dim=2)

    @torch.no_grad()
    def decode(self, latents: Tensor) -> Tensor:
        mean, deviation = self._statistics()
        parts = (latents[:, :, self.grid.reference_frames :] * deviation + mean).split(self.compute.micro_batch)
        return torch.cat([to_videos(self.vae.decode(part).sample) for part in parts])

    def predict(self, noisy: Tensor, timestep: Tensor, prepared: Prepared) -> Tensor:
        """The velocity, `noise - clean`."""
        dtype = self.compute.dtype
        control, text = (
            x.to(self.device, dtype).expand(len(noisy), *x.shape[1:]) for x in (prepared.control, prepared.text)
        )
        with self.compute.autocast():
            return self.network(noisy.to(dtype), timestep, text, control_hidden_states=control).sample.float()

    def _encode(self, signal: Tensor) -> Tensor:
        mean, deviation = self._statistics()
        return (self.vae.encode(signal).latent_dist.mode() - mean) / deviation

    def _statistics(self) -> Tensor:
        values = [self.vae.config.latents_mean, self.vae.config.latents_std]
        return torch.tensor(values, device=self.device)[..., None, None, None]


class PaddedTextAttention(WanAttnProcessor):
    """Cross-attention in which the last text token stands for all the padding up to `TEXT_TOKENS`.

    Wan attends to its padding, whose n tokens are identical. One of them with log(n) added to its score sums the same.
    """

    def __call__(self, attn: Any, states: Tensor, text: Tensor, mask: None = None, rotary: None = None) -> Tensor:
        bias = states.new_zeros(1, 1, 1, text.shape[1])
        bias[..., -1] = math.log(TEXT_TOKENS - text.shape[1] + 1)
        return super().__call__(attn, states, text, bias)
