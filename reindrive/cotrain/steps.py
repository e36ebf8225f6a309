"""The two steps of co-training, and the optimiser's turn-taking between them."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from reindrive.data_builders.gaussians import as_control
from reindrive.data_builders.round_trips import draw_references, seen_back
from reindrive.generators.base import sample_latents
from reindrive.generators.guides import with_geometry
from reindrive.generators.wan import WanVace
from reindrive.reconstruction.losses import ReconstructionLoss
from reindrive.reconstruction.network import Reconstructor
from reindrive.reconstruction.takes import Takes
from reindrive.reconstruction.views import Views
from reindrive.render.gaussians import Splats
from reindrive.scene.scene import PROMPT
from reindrive.sft.wan import flow_matching_loss


@dataclass(frozen=True, eq=False)
class Detour:
    """Recorded takes, and what their rigs see from a path aside, led by [N * T, V]."""

    takes: Takes
    rendered: Views
    refined: Views
    seeds: list[torch.Generator]


@torch.no_grad()
def refine(
    generator: WanVace, takes: Takes, aside: Views, splats: Splats, seeds: list[torch.Generator], steps: int
) -> Views:
    """The frozen generator's video for each camera of the moved rig. Depth stays as it was rendered."""
    count, frames, cameras = takes.views.rgb.shape[:3]
    rgb, geometry = (x.unflatten(0, (count, frames)).transpose(1, 2).flatten(0, 1) for x in as_control(splats))
    latents = with_geometry(generator.encode(rgb, takes.views.rgb[:, 0].flatten(0, 1)), geometry, generator.grid)
    noises = [seed for seed in seeds for _ in range(cameras)]
    videos = generator.decode(sample_latents(generator, generator.prepare_encoded(latents, PROMPT), noises, steps))
    refined = videos.unflatten(0, (count, cameras)).transpose(1, 2).flatten(0, 1)
    return replace(aside, rgb=refined, present=takes.moments.present)


def reconstruction_loss(network: Reconstructor, measure: ReconstructionLoss, detour: Detour, weight: float) -> Tensor:
    """Step 1: match the recorded frames and, at `weight`, one moment of the refined views."""
    takes, frames = detour.takes, detour.takes.left.shape[1]
    rows = [n * frames + int(torch.randint(frames, (), generator=seed)) for n, seed in enumerate(detour.seeds)]
    sources, wanted = takes.moments[rows], detour.refined[rows]
    wanted = replace(wanted, measured=torch.zeros_like(wanted.measured))  # that depth is the network's own
    refined = measure.compare(network(sources, wanted.viewpoints), wanted, ~wanted.present, "refined")
    return measure.on_recorded(network, takes, detour.seeds) + weight * refined


def generator_loss(generator: WanVace, network: Reconstructor, detour: Detour, share: float, shift: float) -> Tensor:
    """Step 2: from the views aside, reconstructed and drawn back on the path, to the recorded video.

    `share` of the takes go back from the refined views, and the others from the rendered ones.
    """
    takes, seeds, views = detour.takes, detour.seeds, []
    for n, seed in enumerate(seeds):
        own = slice(n * takes.left.shape[1], (n + 1) * takes.left.shape[1])
        views.append((detour.refined if torch.rand((), generator=seed) < share else detour.rendered)[own])
    videos, (rgb, geometry) = takes.views.rgb[:, :, 0], seen_back(network, Views.join(views), takes)
    references = draw_references(videos, seeds).repeat(2, 1, 1, 1)
    clean, colour = generator.encode(torch.cat([videos, rgb]), references).chunk(2)
    prepared = generator.prepare_encoded(with_geometry(colour, geometry, generator.grid), PROMPT)
    return flow_matching_loss(generator, clean, prepared, seeds, shift)


class Turns:
    """Has one optimiser step one branch. With zero gradients, the other would still move by its momentum."""

    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        self._own: set[nn.Parameter] = set()
        self._rate = 1.0
        optimizer.register_step_pre_hook(self._restrict)

    def give(self, branch: nn.Module, rate: float) -> None:
        """The next steps are this branch's, at `rate` times the run's learning rate."""
        self._own, self._rate = set(branch.parameters()), rate

    def _restrict(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        for group in optimizer.param_groups:
            group["lr"] *= self._rate
            for weight in group["params"]:
                if weight not in self._own:
                    weight.grad = None
