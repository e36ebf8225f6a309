"""Stable Diffusion on stock classes. The bundled small backbone and the full ones load through the same lines."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel
from torch import Tensor
from transformers import CLIPTextModel, CLIPTokenizer

from reindrive.config.compute import Compute
from reindrive.config.errors import UserError, loading_model
from reindrive.config.files import find_weights
from reindrive.generators.pixels import to_signal, to_videos
from reindrive.generators.surround import vocabulary

PIXELS_AT_ONCE = 2**20
"""Through the VAE, whose full-size activations would otherwise set the peak of memory."""
EXAMPLE = "nano-sd or stable-diffusion-v1-5/stable-diffusion-v1-5"


@dataclass(frozen=True, eq=False)
class BackboneFiles:
    """What its small files tell. Reading them also shows that a hub model can be had."""

    source: str
    unet: dict[str, Any]
    cell_px: int
    tokenizer: Any

    @staticmethod
    def of(name: str) -> "BackboneFiles":
        source = find_weights(name, "models")
        is_local = Path(source).exists() or Path(source).is_absolute() or source.count("/") != 1
        if is_local and not (Path(source) / "unet").is_dir():
            raise UserError(f"model '{name}' is not a Stable Diffusion folder or hub id; use one like {EXAMPLE}.")
        source = str(Path(source).resolve()) if is_local else source
        with loading_model(name):
            unet = UNet2DConditionModel.load_config(source, subfolder="unet")
            levels = len(AutoencoderKL.load_config(source, subfolder="vae")["block_out_channels"])
            tokenizer = CLIPTokenizer.from_pretrained(source, subfolder="tokenizer")
        if unet["_class_name"] != UNet2DConditionModel.__name__ or unet.get("addition_embed_type"):
            raise UserError(f"model '{name}' is not Stable Diffusion 1 or 2; use one like {EXAMPLE}.")
        return BackboneFiles(source, unet, 2 ** (levels - 1), tokenizer)

    @cached_property
    def is_small(self) -> bool:
        """Whether it knows only the words of `vocabulary`, as nano-sd and any retrained copy do."""
        return bool(self.tokenizer.get_vocab() == vocabulary.tokenizer().get_vocab())

    def require_prompt(self, prompt: str) -> None:
        """The encoder would drop a long one's end, which is where the weather often stands."""
        limit = self.tokenizer.model_max_length
        if (tokens := len(self.tokenizer(prompt, verbose=False).input_ids)) > limit:
            raise UserError(f"the prompt has {tokens} tokens, and this model reads {limit}; shorten it.")
        if self.is_small:
            vocabulary.weather_of(prompt)


@dataclass(frozen=True, eq=False)
class Backbone:
    unet: Any
    vae: Any
    text_encoder: Any
    tokenizer: Any
    scheduler: Any
    compute: Compute
    texts: dict[str, Tensor] = field(default_factory=dict)

    @staticmethod
    def load(source: str, compute: Compute, trained: bool = False) -> "Backbone":
        """A UNet that will be trained is loaded in fp32, since small updates round away in bf16."""
        dtype, device = torch.float32 if trained else compute.dtype, compute.torch_device
        with loading_model(source):
            unet = UNet2DConditionModel.from_pretrained(source, subfolder="unet", torch_dtype=dtype)
            vae = AutoencoderKL.from_pretrained(source, subfolder="vae", torch_dtype=torch.float32)
            encoder = CLIPTextModel.from_pretrained(source, subfolder="text_encoder", dtype=torch.float32)
            tokenizer = CLIPTokenizer.from_pretrained(source, subfolder="tokenizer")
            scheduler = DDIMScheduler.from_pretrained(source, subfolder="scheduler", clip_sample=False)
        unet.to(device).requires_grad_(trained)
        return Backbone(unet, vae.to(device).requires_grad_(False), encoder, tokenizer, scheduler, compute)

    @property
    def cell_px(self) -> int:
        return int(2 ** (len(self.vae.config.block_out_channels) - 1))

    @torch.no_grad()
    def text(self, prompts: list[str]) -> Tensor:
        """[N, tokens, width]. The encoder stays on the CPU, since a run has few prompts."""
        for prompt in set(prompts) - self.texts.keys():
            tokens = self.tokenizer(prompt, padding="max_length", truncation=True, return_tensors="pt").input_ids
            self.texts[prompt] = self.text_encoder(tokens)[0][0].to(self.compute.torch_device, self.compute.dtype)
        return torch.stack([self.texts[prompt] for prompt in prompts])

    @torch.no_grad()
    def encode(self, images: Tensor) -> Tensor:
        """uint8 [..., H, W, 3] to fp32 [..., C, h, w]."""
        flat, device = images.flatten(0, -4), self.compute.torch_device
        parts = flat.split(max(PIXELS_AT_ONCE // flat[0, ..., 0].numel(), 1))
        latents = torch.cat([self.vae.encode(image_signal(part.to(device))).latent_dist.mode() for part in parts])
        return (latents * self.vae.config.scaling_factor).unflatten(0, images.shape[:-3])

    @torch.no_grad()
    def decode(self, latents: Tensor) -> Tensor:
        flat = latents.flatten(0, -4) / self.vae.config.scaling_factor
        parts = flat.split(max(PIXELS_AT_ONCE // (flat[0, 0].numel() * self.cell_px**2), 1))
        with self.compute.autocast():
            images = [to_videos(self.vae.decode(part).sample[:, :, None])[:, 0] for part in parts]
        return torch.cat(images).unflatten(0, latents.shape[:-3])


def image_signal(images: Tensor) -> Tensor:
    """uint8 [N, H, W, 3] to [N, 3, H, W] in -1..1."""
    return to_signal(images[:, None])[:, :, 0]
