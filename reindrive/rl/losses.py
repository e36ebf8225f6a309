"""A group's training passes."""

import math
from functools import partial

import torch
from torch import Tensor

from reindrive.config.seeds import epoch_order, seeded
from reindrive.diffusion import NoiseLevel, draw_noise, solver_sigmas
from reindrive.rl.config import RlConfig
from reindrive.rl.credit import Credit
from reindrive.rl.nft import nft_loss, optimality
from reindrive.rl.policy import Policy
from reindrive.rl.rollout import Group
from reindrive.training.run import Pass

LEVELS_TRAINED = 0.9
"""The share of the solver's, from the top. Of ten, the last changes little; of two, it decides the video."""


def nft_passes(policy: Policy, group: Group, credit: Credit, config: RlConfig) -> list[Pass]:
    """One pass per micro-batch; over all ranks they are the group's share of the step's mean. A tied group has none."""
    if credit.tied:
        return []
    generator, nft, lora = policy.generator, config.nft, policy.lora
    device = group.latents.device
    trained, credit = credit.informative(nft.trained_count(config.group))
    r = optimality(credit.advantage[list(group.members)]).to(device)
    hold = nft.reference_penalty + nft.background_anchor * credit.background.to(device)
    sigmas = trained_sigmas(solver_sigmas(generator.scheduler, config.solver_steps), group.number, config)
    old_differs = not lora.equals(policy.old)
    held = bool(nft.reference_penalty or nft.background_anchor) and not lora.equals(policy.start)

    def one_pass(slot: int, rows: list[int]) -> Tensor:
        clean = group.latents[rows]
        # The group shares its noise and level. Advantages sum to zero, so what all members have in common cancels.
        noise = draw_noise(clean.shape[1:], [seeded(config.seed, "update", group.number, slot)]).to(device)
        level = NoiseLevel.flow(sigmas[slot].expand(len(rows)), like=clean)
        noisy = level.noised(clean, noise)
        predict = partial(generator.predict, noisy, level.timestep, group.prepared)
        # Other weights may not be swapped in between the trained pass and its backward, so they go first.
        old = reference = None
        if old_differs:
            with lora.using(policy.old):
                old = predict()
        if held:
            with lora.using(policy.start):
                reference = predict()
        velocity = predict()
        loss = nft_loss(velocity, velocity.detach() if old is None else old, clean, noisy, level, r[rows], nft.beta)
        if reference is not None:
            loss = loss + (hold * (velocity - reference).square()).flatten(1).mean(1)
        return loss.sum() / (len(trained) * nft.timesteps * config.groups_per_step)

    rows = [row for row, member in enumerate(group.members) if member in trained]
    parts = [rows[first : first + config.micro_batch] for first in range(0, len(rows), config.micro_batch)]
    return [partial(one_pass, slot, part) for slot in range(nft.timesteps) for part in parts]


def idle_pass(policy: Policy, group: Group) -> Tensor:
    """A pass that reaches every trained weight, for a rank that must keep in step and has nothing to train on."""
    timestep = torch.zeros(1, device=group.latents.device)
    return policy.generator.predict(torch.zeros_like(group.latents[:1]), timestep, group.prepared).mean()


def trained_sigmas(solver: Tensor, number: int, config: RlConfig) -> Tensor:
    """The noise levels [timesteps] of one group. Successive groups take turns, so that all are met equally often."""
    levels, count = max(math.ceil(LEVELS_TRAINED * len(solver)), config.nft.timesteps), config.nft.timesteps
    return solver[epoch_order(levels, range(number * count, (number + 1) * count), config.seed, "levels")]
