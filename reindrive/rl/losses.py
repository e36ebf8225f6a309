"""A group's training passes."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from reindrive.config.seeds import epoch_order, seeded
from reindrive.diffusion import NoiseLevel, draw_noise, solver_sigmas
from reindrive.rl.config import RlConfig
from reindrive.rl.credit import Credit
from reindrive.rl.nft import nft_loss, optimality
from reindrive.rl.policy import Policy
from reindrive.rl.rollout import Group

TRAINED_SHARE = 0.9
"""Of the solver's noise levels, from the top. Of ten, the last changes little; of four, it decides the video."""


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
            # The group shares its noise and level. Advantages sum to zero, so what all members have in common cancels.
            noise = draw_noise(clean.shape[1:], [seeded(config.seed, "update", group.number, slot)]).to(device)
            level = NoiseLevel.flow(sigmas[slot].expand(len(members)), like=clean)
            noisy = level.noised(clean, noise)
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
    """The noise levels [timesteps] of one group. Successive groups take turns, so that all are met equally often."""
    levels, count = max(math.ceil(TRAINED_SHARE * len(solver)), config.nft.timesteps), config.nft.timesteps
    return solver[epoch_order(levels, range(number * count, (number + 1) * count), config.seed, "levels")]
