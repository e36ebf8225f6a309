"""Train a small stock Wan VAE."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from diffusers import AutoencoderKLWan
from torch import Tensor, nn

from reindrive.config.console import progress, say
from reindrive.config.parallel import in_workers
from reindrive.data_builders.clips import ClipSampling, training_clips
from reindrive.generators.pixels import to_signal, use_channels_last
from reindrive.logs import expand_sources
from reindrive.scene import Clip
from reindrive.training import Run, SupervisedConfig, fit

CROPS = ((32, 32), (32, 32), (64, 24), (24, 64))
"""Small crops are cheap, and long ones keep the network from leaning on the borders."""
KL_WEIGHT = 2e-4
MAX_TINT = 0.1
CONTROL_SHARE = 0.15


@dataclass(frozen=True, kw_only=True)
class VaeConfig(SupervisedConfig):
    output: str = "runs/nano/vae"
    scenes: tuple[str, ...] = ("synthetic:10000-10059",)
    """Scenes to draw clips from."""
    steps: int = 4000
    batch: int = 4
    learning_rate: float = 1e-3
    optimizer: Literal["adam", "muon"] = "muon"
    warmup_steps: int = 50
    checkpoint_every: int = 250
    decay_share: float = 0.9


def train_vae(config: VaeConfig) -> AutoencoderKLWan:
    """4x in space, not Wan's 8x: at 64 rows, a car would otherwise span two latent cells."""
    run, device = Run(config), config.torch_device
    sampling = ClipSampling(per_scene=4, variants=1, completion="mirror")
    work = partial(training_clips, clip=Clip(), sampling=sampling, seed=config.seed)
    sources = expand_sources(config.scenes)
    clips = [clip for part in progress(in_workers(work, sources, None), "Clips", len(sources)) for clip in part]
    vae = _untrained(config.seed).to(device)
    use_channels_last(vae)

    def crop(index: int, generator: torch.Generator) -> Tensor:
        is_control = torch.rand((), generator=generator) < CONTROL_SHARE
        video = clips[index].conditions[0].control[0] if is_control else clips[index].video
        height, width = CROPS[run.step % len(CROPS)]
        top = int(torch.randint(video.shape[1] - height + 1, (), generator=generator))
        left = int(torch.randint(video.shape[2] - width + 1, (), generator=generator))
        video = video[:, top : top + height, left : left + width, torch.randperm(3, generator=generator)]
        return video * (1 + MAX_TINT * (2 * torch.rand(3, generator=generator) - 1))

    def loss(indices: list[int], generators: list[torch.Generator]) -> Tensor:
        signal = to_signal(torch.stack(list(map(crop, indices, generators))).clamp(max=255).to(device))
        with config.autocast():
            posterior = vae.encode(signal).latent_dist
            error = vae.decode(posterior.sample(generators)).sample.float() - signal
        divergence = (posterior.mean.float() ** 2 + posterior.var.float() - posterior.logvar.float() - 1) / 2
        return error.abs().mean() + 2 * error.square().mean() + KL_WEIGHT * divergence.mean()

    with run:
        run.start(vae)
        fit(run, config, len(clips), loss, "VAE")
    with torch.no_grad():
        signal = to_signal(torch.stack([clip.video for clip in clips[::5]]).to(device))
        latents = torch.cat([vae.encode(part).latent_dist.mode() for part in signal.split(4)])
        error = torch.cat([vae.decode(part).sample for part in latents.split(4)]) - signal
    say(f"The VAE reconstructs training clips at {-10 * (error / 2).square().mean().log10():.1f} dB.")
    # One scale for all channels: whitening each would make the generator spend as much on noise as on picture.
    mean = latents.mean((0, 2, 3, 4), keepdim=True)
    vae.register_to_config(
        latents_mean=mean.flatten().tolist(), latents_std=[float((latents - mean).std())] * vae.z_dim
    )
    return vae


def _untrained(seed: int) -> AutoencoderKLWan:
    torch.manual_seed(seed)
    vae = AutoencoderKLWan(
        base_dim=16, dim_mult=[1, 2, 3], num_res_blocks=1, temperal_downsample=[True, True], scale_factor_spatial=4
    )
    with torch.no_grad():
        for name, module in vae.named_modules():
            if name.endswith(("conv2", "proj")):
                module.weight.zero_()
            elif isinstance(module, nn.Conv2d | nn.Conv3d) and not name.endswith(("conv1", "to_qkv")):
                _lean_to_identity(module.weight, copies=2 if "upsamplers.0.time_conv" in name else 1)
        vae.quant_conv.bias[vae.z_dim :] = -6
    return vae


def _lean_to_identity(weight: Tensor, copies: int) -> None:
    """Pass each channel through, so that colour reaches the output from the first step.

    From a random start the network learns brightness and one colour axis and stays there: red and blue turn purple.
    """
    weight *= 0.5
    now = weight[:, :, -1] if weight.ndim == 5 else weight
    for centre in now[:, :, now.shape[2] // 2, now.shape[3] // 2].chunk(copies):
        centre.diagonal().add_(1)
