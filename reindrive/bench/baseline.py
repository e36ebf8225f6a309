"""The baseline's generator: stock eager diffusers and peft, as a careful user would set them up."""

from dataclasses import dataclass
from typing import Any

import torch
from peft.tuners.lora import Linear
from torch import Tensor

from reindrive.generators.base import Prepared
from reindrive.generators.kernels import TEXT_TOKENS
from reindrive.generators.wan import WanVace
from reindrive.media import to_pil
from reindrive.render import Condition


@dataclass(frozen=True, eq=False)
class Unencoded(Prepared):
    """The stock pipeline encodes its condition itself, on every call."""

    conditions: tuple[Condition, ...]


class StockWanVace(WanVace):
    """A bf16 transformer, a cached prompt, the VAE in fp32 as diffusers advises, and batched decoding and training."""

    def _accelerate(self) -> None:
        self.pipeline.set_progress_bar_config(disable=True)
        self._encoded: dict[tuple[Condition, ...], Prepared] = {}
        if self.compute.gradient_checkpointing:
            self.network.enable_gradient_checkpointing()

    def restore_peft(self) -> None:
        for layer in self.network.modules():
            if isinstance(layer, Linear):
                del layer.forward

    def text(self, prompt: str) -> Tensor:
        text = super().text(prompt)
        return torch.nn.functional.pad(text, (0, 0, 0, TEXT_TOKENS - text.shape[1]))

    def prepare(self, *conditions: Condition) -> Prepared:
        frames, height, width = conditions[0].control.shape[1:4]
        cells = ((frames - 1) // self.grid.frames_per_cell + 2, height // self.grid.cell_px, width // self.grid.cell_px)
        shape = torch.Size([self.network.config.in_channels, *cells])
        return Unencoded(torch.empty(len(conditions), 0), self.text(conditions[0].prompt), shape, conditions)

    def solve(self, noise: Tensor, prepared: Any, steps: int) -> Tensor:
        """The pipeline takes one clip at a time."""
        conditions = prepared.conditions * (len(noise) // len(prepared.conditions))
        return torch.cat(
            [self._call(one[None], c, prepared.text, steps) for one, c in zip(noise, conditions, strict=True)]
        )

    def predict(self, noisy: Tensor, timestep: Tensor, prepared: Prepared) -> Tensor:
        if isinstance(prepared, Unencoded):
            if prepared.conditions not in self._encoded:
                self._encoded[prepared.conditions] = super().prepare(*prepared.conditions)
            prepared = self._encoded[prepared.conditions]
        return super().predict(noisy, timestep, prepared)

    def _decode(self, latents: Tensor) -> Tensor:
        return self.vae.decode(latents).sample

    def _call(self, noise: Tensor, condition: Condition, text: Tensor, steps: int) -> Tensor:
        frames, height, width = condition.control.shape[1:4]
        return self.pipeline(
            prompt_embeds=text,
            video=list(map(to_pil, condition.control[0])),
            reference_images=[to_pil(condition.reference[0])],
            height=height,
            width=width,
            num_frames=frames,
            num_inference_steps=steps,
            guidance_scale=1.0,
            latents=noise,
            output_type="latent",
        ).frames
