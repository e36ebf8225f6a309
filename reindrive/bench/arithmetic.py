"""The arithmetic of one group at the paper's shape, by torch's FLOP counter on tensors that hold no data."""

import math
from collections.abc import Callable
from dataclasses import replace
from unittest.mock import patch

import torch
from torch._subclasses import FakeTensorMode
from torch.utils.flop_counter import FlopCounterMode, sdpa_backward_flop_count, sdpa_flop_count

from reindrive.bench import paper_size
from reindrive.bench.sides import Side
from reindrive.rl.config import RlConfig
from reindrive.scene.scene import PROMPT

CPU_ATTENTION = {
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: lambda *shapes, **_: sdpa_flop_count(*shapes[:3]),
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward: (
        lambda *shapes, **_: sdpa_backward_flop_count(*shapes[:4])
    ),
}
"""The counter knows only the GPU's fused attention. The CPU's gets the same formulas."""


def calls_per_group(config: RlConfig) -> dict[str, int]:
    """How often one sample meets each operation, in a step past the first."""
    nft = config.nft
    trained = nft.trained_count(config.group) * nft.timesteps
    frozen = bool(nft.max_old_decay and nft.old_decay_per_step) + bool(nft.reference_penalty or nft.background_anchor)
    return {
        "forward": config.group * config.solver_steps + frozen * trained,
        "forward and backward": trained,
        "decode": config.group,
        "crop": config.group * config.clip.frames * paper_size.VEHICLES,
    }


def teraflop_per_group(side: Side) -> dict[str, float]:
    """By operation. Encoding the condition is left out, though the baseline repeats it for every sample."""
    side = replace(side, size="paper", compute=replace(side.compute, device="cpu", precision="fp32", compile=False))
    config = side.config("rl", RlConfig)
    with torch.device("meta"):
        judge = side.judge_network(config)
    crop = torch.empty(1, 3, *[judge.architecture.crop_px] * 2, device="meta")
    each = {"crop": _counted(lambda: judge.embed(crop))}
    # The meta device would count unfused attention. Fake modules cannot be moved, even to where they are.
    with FakeTensorMode(allow_non_fake_inputs=True), patch.object(torch.nn.Module, "to", lambda self, *_, **__: self):
        generator, clip = side.policy(config).generator, config.clip
        cell_px = generator.grid.cell_px
        latents = torch.empty(1, 16, math.ceil(clip.frames / 4) + 1, clip.height // cell_px, clip.width // cell_px)
        prepared, timestep = generator.prepare_encoded(latents, PROMPT), torch.ones(1)
        each["forward"] = _counted(torch.no_grad()(lambda: generator.predict(latents, timestep, prepared)))
        each["forward and backward"] = _counted(lambda: generator.predict(latents, timestep, prepared).sum().backward())
        each["decode"] = _counted(lambda: generator.decode(latents))
    return {name: calls * each[name] / 1e12 for name, calls in calls_per_group(config).items()}


def _counted(work: Callable[[], object]) -> int:
    with FlopCounterMode(display=False, custom_mapping=CPU_ATTENTION) as counter:
        work()
    return counter.get_total_flops()
