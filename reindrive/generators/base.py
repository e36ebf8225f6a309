"""What the trainers need of a video model."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from reindrive.config.compute import Compute
from reindrive.config.errors import require_at_least
from reindrive.diffusion import draw_noise
from reindrive.render import Condition


@dataclass(frozen=True, kw_only=True)
class SamplingConfig(Compute):
    solver_steps: int = 2
    """Network calls per video."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, solver_steps=self.solver_steps)


@dataclass(frozen=True, eq=False)
class Prepared:
    """A condition as the network reads it. The leading axis is 1, or one row per sample."""

    control: Tensor
    text: Tensor
    latent_shape: torch.Size
    """Of one sample: channels, frames, rows, columns."""

    def on_cpu(self) -> "Prepared":
        return replace(self, control=self.control.cpu())

    def rows(self, which: slice) -> "Prepared":
        return self if len(self.control) == 1 else replace(self, control=self.control[which])


@dataclass(frozen=True)
class LatentGrid:
    """Which pixels a latent cell stands for."""

    cell_px: int
    frames_per_cell: int
    reference_frames: int

    def latent_frame(self, frame: Tensor) -> Tensor:
        """The clip's first frame has a latent frame to itself, after those of the reference image."""
        return self.reference_frames + (frame + self.frames_per_cell - 1) // self.frames_per_cell


class Generator(Protocol):
    """Videos are uint8 [N, T, H, W, 3]. Latents are fp32 [N, C, T', H', W'] and include the reference frames."""

    network: nn.Module
    scheduler: Any
    compute: Compute
    grid: LatentGrid

    def prepare(self, *conditions: Condition) -> Prepared: ...

    def prepare_encoded(self, latents: Tensor, prompt: str) -> Prepared: ...

    def encode(self, videos: Tensor, references: Tensor) -> Tensor: ...

    def decode(self, latents: Tensor, rounded: bool = True) -> Tensor:
        """Unrounded videos are fp32, on the same scale."""

    def predict(self, noisy: Tensor, timestep: Tensor, prepared: Prepared) -> Tensor: ...

    def solve(self, noise: Tensor, prepared: Prepared, steps: int) -> Tensor: ...


@torch.no_grad()
def sample_latents(generator: Generator, prepared: Prepared, seeds: list[torch.Generator], steps: int) -> Tensor:
    """One unguided sample per seed."""
    noise = draw_noise(prepared.latent_shape, seeds).to(generator.compute.torch_device)
    return generator.solve(noise, prepared, steps)
