"""Compare a judge's verdicts on nano's rollouts with their true error: python docs/agreement.py JUDGE"""

import sys

import torch
from torch import Tensor

from reindrive.config.seeds import seeded
from reindrive.data_builders.cases import CaseConfig, plan_cases, stream_cases
from reindrive.generators.base import SamplingConfig, sample_latents
from reindrive.generators.wan import WanVace
from reindrive.metrics.true_error import CROP_PX, TrueError
from reindrive.render.units import Units, squared
from reindrive.reward.judge import Judge
from reindrive.reward.pairwise import PairwiseReward, RewardConfig
from reindrive.scoring.audit import AuditConfig, measure, show

GROUP, SOLVER_STEPS, THRESHOLDS = 16, SamplingConfig.solver_steps, (0.85, 0.95, 0.99)


def tally(preferences: Tensor, errors: Tensor, units: Units) -> Tensor:
    """From [M, pairs] of each to the area-weighted shares of pairs that are decisive, and decisive and right."""
    decisive = torch.stack([(preferences - 0.5).abs() > threshold - 0.5 for threshold in THRESHOLDS], dim=1)
    right = ((preferences > 0.5) == (errors < 0))[:, None]
    return units.area_weighted(torch.stack([decisive, decisive & right], dim=2).float().mean(-1))


def main(name: str) -> None:
    config, scenes = AuditConfig(footage=(), judge=name), CaseConfig(scenarios="nano")
    plans = list({plan.scenario.scene: plan for plan in plan_cases(scenes) if plan.scenario.held_out}.values())
    generator, error = WanVace.load("nano", config), TrueError(config.torch_device)
    reward = PairwiseReward(Judge.load(name), RewardConfig(), config)
    members = torch.arange(GROUP)
    kinds = {
        "Within a group": torch.combinations(members).T,
        "Against a rollout given every fourth pseudo-image": (members, torch.full_like(members, GROUP)),
    }
    totals, crops = dict.fromkeys(kinds, 0), []
    for _, case in stream_cases(scenes, plans, with_truth=True):
        latents = [
            sample_latents(generator, generator.prepare(case.condition.with_stride(stride)), seeds, SOLVER_STEPS)
            for stride, seeds in ((1, [seeded(case.scenario.name, n) for n in range(GROUP)]), (4, [seeded(0)]))
        ]
        videos, units = generator.decode(torch.cat(latents)).cpu(), Units.from_scene(case.condition)
        cut = torch.stack([squared(crop, CROP_PX) for crop in units.cut(torch.cat([case.truth[None], videos]))])
        pairs = torch.stack(torch.broadcast_tensors(cut[:, 1:], cut[:, :1]), dim=2)
        errors = error._distance(pairs.flatten(0, 1)).view(len(units), -1)
        preferences = reward.preferences(videos, units)
        for kind, (first, second) in kinds.items():
            totals[kind] += tally(preferences[:, first, second], errors[:, first] - errors[:, second], units)
        crops += [crop[0] for crop in units[::3].cut(case.truth[None])]
    for kind, total in totals.items():
        for threshold, (decisive, right) in zip(THRESHOLDS, total / len(plans), strict=True):
            print(f"{kind}, above {threshold}: {decisive:.1%} are decisive, and {right / decisive:.1%} of those agree")
    show(measure(reward.judge, crops, config))


if __name__ == "__main__":
    main(sys.argv[1])
