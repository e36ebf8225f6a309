"""Sample a group of videos of one condition."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from reindrive.config.seeds import seeded
from reindrive.generators.base import Prepared, sample_latents
from reindrive.rl.config import RlConfig
from reindrive.rl.policy import Policy


@dataclass(frozen=True, eq=False)
class Group:
    """This rank's part of a group."""

    number: int
    """Counts the run's groups. With the seed and a member's index, it decides all of that member's noise."""
    members: Sequence[int]
    prepared: Prepared
    latents: Tensor


def roll_out(policy: Policy, prepared: Prepared, number: int, members: Sequence[int], config: RlConfig) -> Group:
    seeds = [seeded(config.seed, "rollout", number, member) for member in members]
    with policy.lora.using(policy.old):
        return Group(number, members, prepared, sample_latents(policy.generator, prepared, seeds, config.solver_steps))
