"""One RL step: sample, score, update. The step's samples spread over the ranks, which exchange only features."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from statistics import fmean

import torch
from torch import Tensor

from reindrive.config.seeds import epoch_order, seeded
from reindrive.config.stopwatch import Stopwatch
from reindrive.generators.base import Prepared
from reindrive.generators.pixels import to_bytes
from reindrive.metrics.signals import Signals, diversity
from reindrive.render import Condition
from reindrive.reward.compose import build_reward
from reindrive.reward.pairwise import JUDGE, PairwiseReward
from reindrive.rl.config import RlConfig
from reindrive.rl.credit import Credit, credit
from reindrive.rl.losses import idle_pass, nft_passes
from reindrive.rl.policy import Policy
from reindrive.rl.rollout import Group, roll_out
from reindrive.training import Run


class Trainer:
    def __init__(
        self, run: Run, policy: Policy, judge: PairwiseReward, conditions: list[Condition], config: RlConfig
    ) -> None:
        self.run, self.policy, self.judge, self.conditions, self.config = run, policy, judge, conditions, config
        self.reward = build_reward(config.reward, judge)
        self.on_first_group: Callable[[Tensor, int], None] = lambda videos, index: None
        # A pixel that rounds the other way can tip a verdict over its threshold, and runs that should agree then part.
        # That matters only in fp32, and a user's own reward is promised uint8.
        self._rounded = config.dtype != torch.float32 or set(config.reward.terms) != {JUDGE}
        self._prepared: dict[int, Prepared] = {}
        run.start(policy.generator.network, also_saved={f"old.{name}": value for name, value in policy.old.items()})

    def step(self, step: int, clock: Stopwatch | None = None) -> None:
        policy, config, clock = self.policy, self.config, clock or Stopwatch()
        lessons: list[tuple[Group, Credit]] = []
        statistics = []
        for wave in self._waves(step):
            with clock("rollout"):
                groups = [roll_out(policy, self.prepared(n), n, members, config) for n, members in wave.items()]
            with clock("decode"):
                videos = [policy.generator.decode(group.latents, self._rounded) for group in groups]
            with clock("reward"):
                credits = self._score(groups, videos)
                statistics += self._statistics(groups, videos, credits)
            lessons += zip(groups, credits, strict=True)
        with clock("update"):
            passes = [one for group, earned in lessons for one in nft_passes(policy, group, earned, config)]
            self.run.update(passes, filler=partial(idle_pass, policy, lessons[0][0]))
            policy.refresh_old(step)
        self._log(self.run.ranks.joined(statistics), clock.seconds)

    def prepared(self, number: int) -> Prepared:
        """Each condition is encoded once, when a group first needs it, and waits off the GPU."""
        if (index := self._index(number)) not in self._prepared:
            self._prepared[index] = self.policy.generator.prepare(self.conditions[index]).on_cpu()
        return self._prepared[index]

    def _index(self, number: int) -> int:
        return epoch_order(len(self.conditions), [number], self.config.seed, "cases")[0]

    def _waves(self, step: int) -> list[dict[int, Sequence[int]]]:
        """This rank's members, by group. A wave is the fewest groups that the ranks divide, so few videos are held."""
        ranks, size, count = self.run.ranks, self.config.group, self.config.groups_per_step
        numbers, at_once = range((step - 1) * count, step * count), ranks.count // math.gcd(ranks.count, size)
        waves = []
        for first in range(0, count, at_once):
            members = defaultdict(list)
            for number, member in ranks.share(list(product(numbers[first : first + at_once], range(size)))):
                members[number].append(member)
            waves.append(dict[int, Sequence[int]](members))
        return waves

    def _score(self, groups: list[Group], videos: list[Tensor]) -> list[Credit]:
        ranks, config = self.run.ranks, self.config
        parts = [(g, own, self.conditions[self._index(g.number)]) for g, own in zip(groups, videos, strict=True)]
        if groups and groups[0].number == 0 and ranks.is_main:
            self.on_first_group(to_bytes(videos[0]), self._index(0))
        # A detector reads only a group's first video, so the rank that has it finds the units for all.
        found = [(g.number, self.judge.units(to_bytes(v[0]), c)) for g, v, c in parts if 0 in g.members]
        units = dict(ranks.joined(found))
        features = ranks.joined([(g.number, self.reward.features(v, c, units[g.number])) for g, v, c in parts])
        credits = []
        for group in groups:
            whole = torch.cat([rows for number, rows in features if number == group.number])
            verdict = self.reward.verdict(whole, units[group.number])
            earned = credit(verdict, self.policy.generator.grid, group.latents.shape[2:], config.nft.credit)
            if config.shuffle_rewards:
                deal = torch.randperm(config.group, generator=seeded(config.seed, "shuffle", group.number))
                earned = replace(earned, advantage=earned.advantage[deal])
            credits.append(earned)
        return credits

    def _statistics(
        self, groups: list[Group], videos: list[Tensor], credits: list[Credit]
    ) -> list[tuple[int, bool, Signals]]:
        parts = zip(groups, videos, credits, strict=True)
        return [(group.number, earned.tied, Signals.of(video)) for group, own, earned in parts for video in own]

    def _log(self, statistics: list[tuple[int, bool, Signals]], seconds: dict[str, float]) -> None:
        tied = {number: is_tied for number, is_tied, _ in statistics}
        self.run.notes["tied_groups"] = self.run.notes.get("tied_groups", 0) + sum(tied.values())
        self.run.log(
            {
                "reward/tied_groups": fmean(tied.values()),
                "rollout/sharpness": fmean(video.sharpness for *_, video in statistics),
                "rollout/motion": fmean(video.motion for *_, video in statistics),
                "rollout/diversity": fmean(diversity([v for n, _, v in statistics if n == number]) for number in tied),
            }
            | {f"seconds/{phase}": spent for phase, spent in seconds.items()}
        )
