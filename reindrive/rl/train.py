"""`python -m reindrive.rl.train`: sample, score, update."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from reindrive.config.command import run_command
from reindrive.config.console import say
from reindrive.config.seeds import epoch_order, seeded
from reindrive.generators.wan import WanVace
from reindrive.reward.judge import Judge
from reindrive.reward.pairwise import PairwiseReward, checked
from reindrive.rl.config import RlConfig
from reindrive.rl.credit import credit
from reindrive.rl.evaluation import Evaluation
from reindrive.rl.inputs import check_inputs
from reindrive.rl.losses import nft_losses
from reindrive.rl.policy import Policy
from reindrive.rl.results import record_evaluation, save_first_group
from reindrive.rl.rollout import roll_out


def train(config: RlConfig) -> dict[str, Any]:
    """Return the content of the run's `summary.json`."""
    inputs = check_inputs(config)
    run, cases = inputs.run, inputs.training
    judge = PairwiseReward(Judge.load(config.judge), config.reward, config)
    reward = checked(config.reward.own_reward() or judge)
    policy = Policy(WanVace.load(inputs.model, config), config)
    prepared = [policy.generator.prepare(case.condition) for case in cases]
    evaluation = Evaluation(inputs.held_out or cases, policy, judge, config)
    run.start(policy.generator.network, also_saved={f"old.{name}": weight for name, weight in policy.old.items()})

    def losses(step: int) -> Iterator[Tensor]:
        numbers, ties = range((step - 1) * config.groups_per_step, step * config.groups_per_step), []
        for number, index in zip(numbers, epoch_order(len(cases), numbers, config.seed, "cases"), strict=True):
            group = roll_out(policy, prepared[index], number, config)
            if number == 0:
                save_first_group(inputs, group.videos, cases[index].fps)
            verdict = reward(group.videos, cases[index].condition)
            earned = credit(verdict, policy.generator.grid, group.latents.shape[2:], config.nft.credit)
            if config.shuffle_rewards:
                deal = torch.randperm(config.group, generator=seeded(config.seed, "shuffle", number))
                earned = replace(earned, advantage=earned.advantage[deal])
            ties.append(earned.tied)
            yield from nft_losses(policy, group, earned, config)
        run.notes["tied_groups"] = run.notes.get("tied_groups", 0) + sum(ties)
        run.log({"reward/tied_groups": fmean(ties)})

    if run.step == 0:
        record_evaluation(inputs, policy, evaluation)
    for step in run.steps("RL"):
        run.update(losses(step))
        policy.refresh_old(step)
        if step % config.evaluate_every == 0 or step == config.steps:
            record_evaluation(inputs, policy, evaluation)
        elif step % config.checkpoint_every == 0:
            policy.export(run.folder / "adapter")
    if run.notes["summary"]["steps"] != run.step:  # resumed at its last step, between two evaluations
        record_evaluation(inputs, policy, evaluation)
    say(f"Wrote {run.folder / 'adapter'} and {run.folder / 'report.html'}")
    return dict(run.notes["summary"])


if __name__ == "__main__":
    raise SystemExit(run_command("rl", train))
