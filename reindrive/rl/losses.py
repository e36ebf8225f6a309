"""A group's training passes."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from reindrive.config.seeds import seeded
from reindrive.diffusion import NoiseLevel, draw_noise, solver_sigmas
from reindrive.rl.config import RlConfig
from reindrive.rl.credit import Credit
from reindrive.rl.nft import nft_loss, optimality
from reindrive.rl.policy import Policy
from reindrive.rl.rollout import Group

TRAINED_SHARE = 0.9
"""Of the solver's noise levels, from the top. The last ones change little of a video."""


def nft_losses(policy: Policy, group: Group, credit: Credit, config: RlConfig) -> Iterator[Tensor]:
    """One loss per micro-batch; together they are the group's share of the step's mean. A tied group gives none."""
    if credit.tied:
        return
    generator, nft, lora = policy.generator, config.nft, policy.lora
    device = group.latents.device
    r = optimality(credit.advantage).to(device)
    hold = nft.reference_penalty + nft.background_anchor * credit.background.to(device)
    sigmas = trained_sigmas(solver_sigmas(generator.scheduler, config.solver_steps), group.number, config)
    old_differs, start_differs = not lora.equals(policy.old), not lora.equals(policy.start)
    for slot in range(nft.timesteps):
        for members in torch.arange(config.group).split(config.micro_batch):
            clean = group.latents[members]
            seeds = [seeded(config.seed, "update", group.number, int(member), slot) for member in members]
            level = NoiseLevel.flow(sigmas[members, slot], like=clean)
            noisy = level.noised(clean, draw_noise(clean.shape[1:], seeds).to(device))
            # Other weights may not be swapped in between the trained pass and its backward, so they go first.
            old = reference = None
            if old_differs:
                with lora.using(policy.old):
                    old = generator.predict(noisy, level.timestep, group.prepared)
            if start_differs and (nft.reference_penalty or nft.background_anchor):
                with lora.using(policy.start):
                    reference = generator.predict(noisy, level.timestep, group.prepared)
            velocity = generator.predict(noisy, level.timestep, group.prepared)
            loss = nft_loss(
                velocity, velocity.detach() if old is None else old, clean, noisy, level, r[members], nft.beta
            )
            if reference is not None:
                loss = loss + (hold * (velocity - reference).square()).flatten(1).mean(1)
            yield loss.sum() / (config.group * nft.timesteps * config.groups_per_step)


def trained_sigmas(solver: Tensor, number: int, config: RlConfig) -> Tensor:
    """[group, timesteps]: each member's noise levels differ, and the group meets all levels equally often."""
    levels = max(math.floor(TRAINED_SHARE * len(solver)), config.nft.timesteps)
    order = torch.randperm(levels, generator=seeded(config.seed, "levels", number))
    return solver[order[torch.arange(config.group * config.nft.timesteps) % levels]].view(config.group, -1)
