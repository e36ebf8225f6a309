"""Pretrain a small Stable Diffusion: a stock VAE, then a stock text encoder and UNet together."""

import math
import random
from typing import Any

import torch
from diffusers import AutoencoderKL, DDIMScheduler, StableDiffusionPipeline, UNet2DConditionModel
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, mse_loss
from transformers import CLIPTextConfig, CLIPTextModel

from reindrive.config.console import say
from reindrive.diffusion import draw_noise, noise_prediction_task
from reindrive.generators.surround import vocabulary
from reindrive.generators.surround.backbone import Backbone, image_signal
from reindrive.nano.surround import captions
from reindrive.nano.surround.pictures import VARIANTS, Pictures
from reindrive.training import Run, SupervisedConfig, fit

CHANNELS, CELL_PX, TEXT_WIDTH = 8, 4, 32
LATENT_NOISE, DETAIL_WEIGHT = 0.02, 0.02
CAPTIONS_PER_VARIANT, UNPROMPTED_SHARE = 400, 0.1


def train_vae(config: SupervisedConfig, images: Tensor) -> Any:
    """4x in space, not 8x. Three channels are held to the picture's own colours, and the rest kept small."""
    run, images = Run(config), images.to(config.torch_device)
    vae = _untrained_vae(config.seed).to(images.device)

    def loss(indices: list[int], generators: list[torch.Generator]) -> Tensor:
        # Turning the colours shows it vivid ones, which the streets have only on small cars.
        signal = image_signal(images[indices]).roll(run.step % 3 * (run.step % 2), dims=1)
        with config.autocast():
            latents = vae.encode(signal).latent_dist.mode().float()
            noise = LATENT_NOISE * draw_noise(latents.shape[1:], generators).to(latents.device)
            error = vae.decode(latents + noise).sample.float() - signal
        colours, detail = latents[:, :3] - avg_pool2d(signal, CELL_PX), latents[:, 3:]
        kept_plain = colours.square().mean() + DETAIL_WEIGHT * detail.square().mean()
        return error.abs().mean() + 4 * error.square().mean() + kept_plain

    with run:
        run.start(vae)
        fit(run, config, len(images), loss, "VAE")
    with torch.no_grad():
        signal = image_signal(images[:: max(len(images) // 256, 1)])
        latents = vae.encode(signal).latent_dist.mode()
        error = vae.decode(latents).sample - signal
    say(f"The VAE reconstructs training pictures at {-10 * (error / 2).square().mean().log10():.1f} dB.")
    vae.register_to_config(scaling_factor=round(1 / float(latents.square().mean().sqrt()), 4))
    return vae.requires_grad_(False)


def train_backbone(config: SupervisedConfig, pictures: Pictures, vae: Any) -> Any:
    """The whole pipeline, on the CPU."""
    run, device, tokenizer = Run(config), config.torch_device, vocabulary.tokenizer()
    unet, encoder = _untrained(tokenizer, config.seed)
    # The velocity, and no signal at the last timestep: otherwise the first step could not choose between day and night.
    scheduler = DDIMScheduler(
        beta_start=0.00085,
        beta_end=0.012,
        beta_schedule="scaled_linear",
        prediction_type="v_prediction",
        rescale_betas_zero_snr=True,
        timestep_spacing="trailing",
        clip_sample=False,
        steps_offset=1,
    )
    latents = Backbone(unet, vae, encoder, tokenizer, scheduler, config).encode(pictures.images)
    rng, variants = random.Random(config.seed), pictures.variants.tolist()
    texts = [
        "" if rng.random() < UNPROMPTED_SHARE else captions.caption(variant, rng)
        for variant in VARIANTS
        for _ in range(CAPTIONS_PER_VARIANT)
    ]
    tokens = tokenizer(texts, padding="max_length", truncation=True, return_tensors="pt").input_ids.to(device)

    def loss(indices: list[int], generators: list[torch.Generator]) -> Tensor:
        draws = [generator.initial_seed() % CAPTIONS_PER_VARIANT for generator in generators]
        rows = [variants[index] * CAPTIONS_PER_VARIANT + draw for index, draw in zip(indices, draws, strict=True)]
        noisy, timestep, target = noise_prediction_task(scheduler, latents[indices], generators)
        with config.autocast():
            return mse_loss(unet(noisy, timestep, encoder(tokens[rows])[0]).sample.float(), target)

    with run:
        run.start(nn.ModuleList([unet, encoder]).to(device))
        fit(run, config, len(latents), loss, "Backbone")
    parts = (vae.cpu(), encoder.cpu().eval(), tokenizer, unet.cpu(), scheduler)
    return StableDiffusionPipeline(*parts, safety_checker=None, feature_extractor=None, requires_safety_checker=False)


def _untrained_vae(seed: int) -> Any:
    torch.manual_seed(seed)
    vae = AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 3,
        up_block_types=("UpDecoderBlock2D",) * 3,
        block_out_channels=(16, 32, 32),
        latent_channels=CHANNELS,
        norm_num_groups=2,
        mid_block_add_attention=False,
        sample_size=64,
    )
    with torch.no_grad():
        for name, module in vae.named_modules():
            if name.endswith("conv2"):
                module.weight.zero_()
        for layer in (vae.quant_conv, vae.post_quant_conv):
            nn.init.dirac_(layer.weight)
            layer.bias.zero_()
        # The posterior's spread is the noise that the decoder is trained with.
        vae.quant_conv.weight[CHANNELS:], vae.quant_conv.bias[CHANNELS:] = 0, 2 * math.log(LATENT_NOISE)
    vae.quant_conv.requires_grad_(False)
    return vae


def _untrained(tokenizer: Any, seed: int) -> tuple[Any, Any]:
    torch.manual_seed(seed)
    unet = UNet2DConditionModel(
        sample_size=16,
        in_channels=CHANNELS,
        out_channels=CHANNELS,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        mid_block_type="UNetMidBlock2D",
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
        block_out_channels=(64, 96),
        layers_per_block=1,
        norm_num_groups=8,
        cross_attention_dim=TEXT_WIDTH,
        attention_head_dim=3,
        use_linear_projection=True,
    )
    for name, module in unet.named_modules():
        if name.endswith(("conv2", "proj_out", "conv_out")):
            nn.init.zeros_(module.weight)
    ends = {f"{kind}_token_id": getattr(tokenizer, f"{kind}_token_id") for kind in ("bos", "eos", "pad")}
    sizes = {"hidden_size": TEXT_WIDTH, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    return unet, CLIPTextModel(CLIPTextConfig(vocab_size=len(tokenizer), **sizes, **ends))
