"""The paper's architectures with random weights, which need no download."""

from typing import Any

import torch
from diffusers import AutoencoderKLWan, UniPCMultistepScheduler, WanVACEPipeline, WanVACETransformer3DModel

from reindrive.config.compute import Compute
from reindrive.config.seeds import seeded
from reindrive.generators.wan import WanVace
from reindrive.render import Condition
from reindrive.reward.judge import Architecture, Judge
from reindrive.scene import Clip
from reindrive.scene.scene import PROMPT

MODEL = "Wan-AI/Wan2.1-VACE-1.3B-diffusers"
TRANSFORMER = {"num_attention_heads": 12, "ffn_dim": 8960, "num_layers": 30, "vace_layers": list(range(0, 30, 2))}
VAE: dict[str, Any] = {}
PROMPT_TOKENS = 8
VEHICLES = 4
"""In every frame of the condition, which sets the judge's work."""


def random_generator(kind: type[WanVace], compute: Compute, full_training: bool = False) -> WanVace:
    torch.manual_seed(0)
    with compute.torch_device:
        network, vae = WanVACETransformer3DModel(**TRANSFORMER), AutoencoderKLWan(**VAE)
    for name, weight in network.named_parameters():
        if not full_training and not set(name.split(".")) & set(network._keep_in_fp32_modules):
            weight.data = weight.data.to(compute.dtype)
    scheduler = UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=3.0)
    generator = kind(WanVACEPipeline(None, None, vae, scheduler, network), compute)
    text = torch.randn(1, PROMPT_TOKENS, network.config.text_dim, device=compute.torch_device, dtype=compute.dtype)
    text[:, -1] = 0
    generator.texts[PROMPT] = text  # the prompt is encoded once a run, so its encoder is left out
    return generator


def random_judge(architecture: Architecture) -> Judge:
    torch.manual_seed(0)
    judge = Judge(architecture, download=False).requires_grad_(False)
    for name, weight in judge.backbone.named_parameters():
        if "gamma" in name:
            weight.fill_(1)  # untrained, the layer scales shut every block, and all crops would tie
    return judge


def random_condition(clip: Clip) -> Condition:
    shape = (1, clip.frames, clip.height, clip.width, 3)
    control = torch.randint(256, shape, dtype=torch.uint8, generator=seeded("bench"))
    left = torch.arange(VEHICLES) / VEHICLES
    shares = torch.stack([left, torch.full_like(left, 0.5), left + 0.8 / VEHICLES, torch.full_like(left, 0.75)], dim=1)
    boxes = (shares * torch.tensor([clip.width, clip.height] * 2)).expand(1, clip.frames, -1, -1)
    boxes = boxes + 4 * torch.rand(boxes.shape, generator=seeded("boxes"))  # equal areas could tie a pair of videos
    ids = tuple(map(str, range(VEHICLES)))
    return Condition(control, control[:, 0], PROMPT, boxes, ids, torch.ones(VEHICLES, dtype=torch.bool))
