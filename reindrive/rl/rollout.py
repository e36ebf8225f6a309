"""Sample a group of videos of one condition."""

from dataclasses import dataclass

from torch import Tensor

from reindrive.config.seeds import seeded
from reindrive.generators.base import Prepared, sample_latents
from reindrive.rl.config import RlConfig
from reindrive.rl.policy import Policy


@dataclass(frozen=True, eq=False)
class Group:
    number: int
    """Counts the run's groups. With the seed and a member's index, it decides all of that member's noise."""
    prepared: Prepared
    latents: Tensor
    videos: Tensor


def roll_out(policy: Policy, prepared: Prepared, number: int, config: RlConfig) -> Group:
    seeds = [seeded(config.seed, "rollout", number, member) for member in range(config.group)]
    with policy.lora.using(policy.old):
        latents = sample_latents(policy.generator, prepared, seeds, config.solver_steps)
    return Group(number, prepared, latents, policy.generator.decode(latents))
