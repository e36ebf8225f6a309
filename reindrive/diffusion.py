"""Noising and sampling, with `noisy = alpha * clean + sigma * noise`. Nothing here knows a network."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

TRAIN_TIMESTEPS = 1000


@dataclass(frozen=True, eq=False)
class NoiseLevel:
    """One level per sample. `timestep` [N] is what the network is told; `alpha` and `sigma` broadcast over latents."""

    alpha: Tensor
    sigma: Tensor
    timestep: Tensor

    @staticmethod
    def flow(sigma: Tensor, like: Tensor) -> "NoiseLevel":
        """Flow matching, where `alpha = 1 - sigma`, for latents shaped and placed `like` these."""
        sigma = sigma.to(like.device)
        column = sigma.view(-1, *[1] * (like.ndim - 1))
        return NoiseLevel(1 - column, column, sigma * TRAIN_TIMESTEPS)

    @staticmethod
    def discrete(scheduler: Any, timestep: Tensor, like: Tensor) -> "NoiseLevel":
        """Stable Diffusion's levels, where `alpha² + sigma² = 1`, at whole timesteps [N] of a diffusers scheduler."""
        timestep = timestep.to(like.device)
        kept = scheduler.alphas_cumprod.to(like.device)[timestep].view(-1, *[1] * (like.ndim - 1))
        return NoiseLevel(kept.sqrt(), (1 - kept).sqrt(), timestep)

    def noised(self, clean: Tensor, noise: Tensor) -> Tensor:
        return self.alpha * clean + self.sigma * noise

    def clean_from_velocity(self, noisy: Tensor, velocity: Tensor) -> Tensor:
        """Invert `noised`, given `velocity = noise - clean`."""
        return (noisy - self.sigma * velocity) / (self.alpha + self.sigma)


def shifted(uniform: Tensor, shift: float) -> Tensor:
    """Map 0..1 onto itself, leaning to high noise for `shift` above 1, as Wan's schedule does."""
    return shift * uniform / (1 + (shift - 1) * uniform)


def draw_noise(shape: torch.Size, generators: list[torch.Generator]) -> Tensor:
    """One draw per CPU generator, so a sample's noise depends on neither its batch nor the device."""
    return torch.stack([torch.randn(shape, generator=generator) for generator in generators])


def noise_prediction_task(scheduler: Any, clean: Tensor, generators: list[torch.Generator]) -> tuple[Tensor, ...]:
    """Noisy latents at random levels, their timesteps, and what a network of this scheduler should answer.

    That is the noise, or for `v_prediction` `alpha * noise - sigma * clean`.
    """
    noise = draw_noise(clean.shape[1:], generators).to(clean.device)
    steps = [torch.randint(scheduler.config.num_train_timesteps, (), generator=generator) for generator in generators]
    level = NoiseLevel.discrete(scheduler, torch.stack(steps), like=clean)
    targets = {"epsilon": lambda: noise, "v_prediction": lambda: level.alpha * noise - level.sigma * clean}
    return level.noised(clean, noise), level.timestep, targets[scheduler.config.prediction_type]()


def solver_sigmas(scheduler: Any, steps: int) -> Tensor:
    """The noise levels [steps] at which `sample` calls the network, highest first."""
    return _fresh(scheduler, steps, torch.device("cpu")).sigmas[:steps].float()


def sample(predict: Callable[[Tensor, Tensor], Tensor], noise: Tensor, scheduler: Any, steps: int) -> Tensor:
    """Solve from noise [N, ...] to clean latents with a diffusers scheduler. `predict` takes latents and timesteps."""
    scheduler = _fresh(scheduler, steps, noise.device)
    latents = noise
    for timestep in scheduler.timesteps:
        latents = scheduler.step(predict(latents, timestep.expand(len(latents))), timestep, latents).prev_sample
    return latents


def _fresh(scheduler: Any, steps: int, device: torch.device) -> Any:
    """Multistep schedulers remember their last call, so each solve gets its own."""
    scheduler = type(scheduler).from_config(scheduler.config)
    scheduler.set_timesteps(steps, device=device)
    if hasattr(scheduler, "set_begin_index"):
        scheduler.set_begin_index(0)  # or it searches its timesteps, which waits for the GPU
    else:  # DDIM, to which rounding gives a last timestep of -1 at some counts, such as 61
        scheduler.timesteps = scheduler.timesteps[:steps]
    return scheduler
