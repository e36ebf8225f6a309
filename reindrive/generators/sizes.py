"""A model's sizes, from its small configuration files. Reading them also shows that a hub model can be had."""

import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKLWan, WanVACETransformer3DModel
from transformers import UMT5Config, UMT5EncoderModel

from reindrive.config.errors import UserError, loading_model
from reindrive.generators.difference import base_of
from reindrive.generators.lora import TARGETS, LoraSize
from reindrive.scene import Clip

TRAINED_BYTES = 12
"""A checkpoint holds each trained number and its two Adam moments, in fp32."""
FULL_SIZE = 100_000_000
"""Parameters, above which the defaults that suit the bundled model do not suit a model."""
WAN_CLIP, WAN_SOLVER_STEPS = Clip(49, 480, 832), 10


@dataclass(frozen=True)
class ModelSizes:
    parameters: int
    frozen_bytes: int
    """Of the text encoder and the VAE in a saved pipeline, at most."""
    width: int
    lora_per_rank: int
    channels: int
    cell_px: int
    patch: int
    max_positions: int

    @staticmethod
    def of(source: str) -> "ModelSizes":
        source = base_of(source)
        if (Path(source) / "unet").is_dir():
            raise UserError(
                f"model '{source}' is a Stable Diffusion backbone; only `sft` with --surround.method starts from one."
            )
        with loading_model(source):
            settings = WanVACETransformer3DModel.load_config(source, subfolder="transformer")
            vae = AutoencoderKLWan.load_config(source, subfolder="vae")
            if settings["_class_name"] != WanVACETransformer3DModel.__name__:
                raise UserError(f"model '{source}' is not Wan2.1-VACE; use one like Wan-AI/Wan2.1-VACE-1.3B-diffusers.")
            with torch.device("meta"):
                network = WanVACETransformer3DModel.from_config(settings)
            adapted = [layer for name, layer in network.named_modules() if name.endswith(tuple(TARGETS))]
            return ModelSizes(
                parameters=network.num_parameters(),
                frozen_bytes=_frozen_bytes(source, vae),
                width=network.proj_out.in_features,
                lora_per_rank=sum(layer.in_features + layer.out_features for layer in adapted),
                channels=network.config.in_channels,
                cell_px=2 ** len(vae["temperal_downsample"]),
                patch=network.config.patch_size[1],
                max_positions=network.config.rope_max_seq_len,
            )

    def latent_shape(self, clip: Clip) -> tuple[int, int, int, int]:
        return self.channels, (clip.frames - 1) // 4 + 2, clip.height // self.cell_px, clip.width // self.cell_px

    def latent_bytes(self, clip: Clip) -> int:
        return 2 * math.prod(self.latent_shape(clip))

    def require_fit(self, clip: Clip) -> None:
        token_px = self.cell_px * self.patch
        if clip.height % token_px or clip.width % token_px:
            raise UserError(f"this model needs clip.height and clip.width in multiples of {token_px}.")
        if max(self.latent_shape(clip)[1], max(clip.height, clip.width) // token_px) > self.max_positions:
            raise UserError(f"this model has {self.max_positions} positions along each axis; make the clip smaller.")

    @property
    def is_full_size(self) -> bool:
        return self.parameters > FULL_SIZE

    def require_own_settings(self, config: Any, recipe: str) -> None:
        """With the bundled model's clip, solver steps or learning rate, a full-size model would train to junk."""
        names = ("clip", "solver_steps", "learning_rate")
        unset = [c.name for c in fields(config) if c.name in names and getattr(config, c.name) == c.default]
        if self.is_full_size and unset:
            raise UserError(
                f"the model has {self.parameters / 1e9:.1f} billion parameters, and these still have the small model's "
                f"values: {', '.join(unset)}. Add --config {recipe}, or set them."
            )

    def require_rank(self, lora: LoraSize) -> None:
        if lora.rank > self.width:
            raise UserError(f"lora.rank is {lora.rank}, and the model is {self.width} wide; use that at most.")


def _frozen_bytes(source: str, vae: dict[str, Any]) -> int:
    text = UMT5Config.from_pretrained(source, subfolder="text_encoder")
    with torch.device("meta"):
        return 4 * (UMT5EncoderModel(text).num_parameters() + AutoencoderKLWan.from_config(vae).num_parameters())
