"""The settings of an RL run. The defaults suit the bundled model; `configs/rl/paper.yaml` has the paper's."""

import math
from dataclasses import dataclass
from typing import Literal

from reindrive.config.errors import UserError, require_at_least
from reindrive.data_builders.cases import CaseConfig
from reindrive.generators.base import SamplingConfig
from reindrive.generators.lora import LoraSize
from reindrive.reward.pairwise import RewardConfig
from reindrive.rl.guards import Guards
from reindrive.training import RunConfig


@dataclass(frozen=True)
class NftConfig:
    """The DiffusionNFT update."""

    credit: Literal["unit", "video"] = "unit"
    """Give each vehicle's latent cells that vehicle's advantage, or, as the paper does, one advantage per video."""
    timesteps: int = 1
    """Noise levels trained per group, from among the solver's."""
    trained_share: float = 0.5
    """The share of each group that is trained on: the videos on which the judge is most decided."""
    beta: float = 1.0
    """How far the implicit positive and negative policies lie from the old one. Lower is faster and less stable."""
    old_decay_per_step: float = 0.001
    """The old policy trails the trained one, with a decay that grows by this much a step."""
    max_old_decay: float = 0.5
    """The limit of that decay. At 0 the old policy is the trained one, and its pass is skipped."""
    reference_penalty: float = 1e-4
    """The weight of the squared distance from the starting model's prediction."""
    background_anchor: float = 1.0
    """A further such weight on the cells that no vehicle covers, which nothing rewards and which otherwise drift."""

    def __post_init__(self) -> None:
        require_at_least(1, timesteps=self.timesteps)
        require_at_least(1e-3, beta=self.beta)
        require_at_least(0, old_decay_per_step=self.old_decay_per_step, max_old_decay=self.max_old_decay)
        require_at_least(0, reference_penalty=self.reference_penalty, background_anchor=self.background_anchor)
        if not 0 < self.trained_share <= 1:
            raise UserError(f"nft.trained_share is {self.trained_share}; use a share above 0, up to 1.")
        if self.max_old_decay > 1:
            raise UserError(f"nft.max_old_decay is {self.max_old_decay}; use a share from 0 to 1.")

    def trained_count(self, group: int) -> int:
        return max(math.ceil(self.trained_share * group), 2)


@dataclass(frozen=True, kw_only=True)
class RlConfig(RunConfig, CaseConfig, SamplingConfig):
    """Post-train a LoRA on edited scenes, with a pairwise judge as the reward."""

    scenarios: str = "nano"
    model: str = "nano"
    """The supervised model: nano, a hub id or a folder."""
    judge: str = "nano"
    """nano, or a folder written by `reindrive judge`."""
    output: str = "runs/rl"
    steps: int = 40
    learning_rate: float = 1e-3
    adam_epsilon: float = 1e-5
    checkpoint_every: int = 10
    group: int = 16
    """Videos sampled of one condition and ranked against each other."""
    groups_per_step: int = 1
    """Conditions per optimiser step, whatever the number of ranks."""
    lora: LoraSize = LoraSize(rank=16, alpha=32)
    reward: RewardConfig = RewardConfig()
    nft: NftConfig = NftConfig()
    guards: Guards = Guards()
    evaluate_every: int = 20
    """Steps between evaluations."""
    evaluation_samples: int = 1
    """Fixed noise draws per evaluated scenario."""
    shuffle_rewards: bool = False
    """A control: deal each group's rewards to its videos at random. Any gain that survives is not the judge's."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, groups_per_step=self.groups_per_step, evaluate_every=self.evaluate_every)
        require_at_least(1, evaluation_samples=self.evaluation_samples)
