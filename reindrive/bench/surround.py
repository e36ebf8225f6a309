"""FrozenDrive's sampling beside the stock ControlNet pipeline, on the same weights, for one frame of six views."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from diffusers import AutoencoderKL, DDIMScheduler, StableDiffusionControlNetPipeline, UNet2DConditionModel
from diffusers.models.attention_processor import AttnProcessor2_0
from torch import Tensor

from reindrive.bench.sides import Size
from reindrive.bench.timing import Timing, timed
from reindrive.config.compute import Compute
from reindrive.config.files import WEIGHTS
from reindrive.config.seeds import seeded
from reindrive.data_builders.surround_cases import Staging, open_for_layout
from reindrive.generate.surround_sampling import Request, SurroundSampler
from reindrive.generators.surround.backbone import Backbone
from reindrive.generators.surround.card import Card, Method, Stage
from reindrive.generators.surround.model import Surround
from reindrive.render.layout import Layout, frozendrive_channels
from reindrive.scene import Clip
from reindrive.scene.scene import PROMPT

UNETS: dict[str, dict[str, Any]] = {
    "frozendrive": {"cross_attention_dim": 768},
    "panacea": {"cross_attention_dim": 1024, "attention_head_dim": (5, 10, 20, 20), "use_linear_projection": True},
}
"""Where Stable Diffusion 1.5 and 2.1 differ from the class's defaults."""
VAE = {
    "down_block_types": ("DownEncoderBlock2D",) * 4,
    "up_block_types": ("UpDecoderBlock2D",) * 4,
    "block_out_channels": (128, 256, 512, 512),
    "layers_per_block": 2,
}
PAPER = Clip(frames=1, height=448, width=800)
TEXT_TOKENS = 77
PROMPTS = {"prompt_embeds": PROMPT, "negative_prompt_embeds": ""}


def random_surround(method: Method, clip: Clip, compute: Compute, stage: Stage = "image") -> Surround:
    """The paper's architecture with random weights. A prompt is encoded once a run, so its encoder is left out."""
    torch.manual_seed(0)
    with compute.torch_device:
        unet, vae = UNet2DConditionModel(**UNETS[method]).requires_grad_(False), AutoencoderKL(**VAE)
        text = torch.randn(TEXT_TOKENS, unet.config.cross_attention_dim, dtype=compute.dtype)
    for weight in unet.parameters():
        weight.data = weight.data.to(compute.dtype)
    betas = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear"}
    scheduler = DDIMScheduler(**betas, clip_sample=False, set_alpha_to_one=False, steps_offset=1)
    backbone = Backbone(unet, vae.requires_grad_(False), None, None, scheduler, compute, {PROMPT: text, "": -text})
    card = Card(method=method, backbone="", backbone_digest=None, clip=clip, yaws_deg=(0.0,), stage=stage)
    with compute.torch_device:
        return Surround(backbone, card)


def time_frame(
    size: Size, compute: Compute, steps: int | None, repeats: int, baseline: bool
) -> dict[str, list[Timing]]:
    """A frame with its views apart, which is the work of the stock pipeline beside it; joined; and after another."""
    bundled = WEIGHTS / "models" / "frozendrive"
    model = Surround.load(bundled, compute) if size == "nano" else random_surround("frozendrive", PAPER, compute)
    card, steps = model.for_sampling().card, steps or model.card.solver_steps
    staging = Staging.of(open_for_layout("synthetic:200+ring"), Clip(1, card.clip.height, card.clip.width), 8)
    layout = staging.layout
    twice = Layout(layout.planes[[0, 0]], layout.ego_from_pixel, layout.previous_from_ego[[0, 0]])
    request = Request(Layout.stacked([twice]), staging.rig, [PROMPT], [("bench",)])

    def measured(work: Callable[[int], object]) -> Timing:
        timing = timed(lambda _: work(steps), lambda _: work(1), {}, repeats, model.device.type == "cuda")
        return replace(timing, notes=timing.notes | {"solver_steps": steps})

    @torch.no_grad()
    def frame(count: int, previous: Tensor | None = None) -> Tensor:
        latents = SurroundSampler(model, count, card.guidance).frame(request, 1, previous)
        model.backbone.decode(latents).cpu()
        return latents

    after_another, joined = measured(partial(frame, previous=frame(1))), measured(frame)
    model.network.joins_views = False
    apart = [measured(frame)]
    if baseline:  # last, since it takes the network apart
        apart.append(measured(stock_sampler(model, layout)))
    return {"surround": apart, "surround-joined": [joined], "surround-previous": [after_another]}


def stock_sampler(model: Surround, layout: Layout) -> Callable[..., Any]:
    """The model's own weights in diffusers' pipeline, which knows nothing of view and pose."""
    backbone, network, dtype = model.backbone, model.network, model.compute.dtype
    network.controlnet.controlnet_cond_embedding = network.embedder
    network.unet.set_attn_processor(AttnProcessor2_0())
    for weight in backbone.vae.parameters():
        weight.data = weight.data.to(dtype)
    parts = (backbone.vae, None, None, network.unet, network.controlnet, backbone.scheduler, None, None)
    pipeline = StableDiffusionControlNetPipeline(*parts, requires_safety_checker=False)
    pipeline.set_progress_bar_config(disable=True)

    def run(steps: int, **options: Any) -> Any:
        channels = frozendrive_channels(layout.planes[0].to(model.device))
        texts = {option: backbone.text([text] * len(channels)) for option, text in PROMPTS.items()}
        options = {"output_type": "np", "generator": seeded("bench"), "guidance_scale": model.card.guidance} | options
        return pipeline(image=channels, num_inference_steps=steps, **texts, **options).images

    return run
