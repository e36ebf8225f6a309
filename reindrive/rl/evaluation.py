"""Progress, measured against the starting model on fixed noise. A group's mean win rate cannot show it."""

from collections import defaultdict
from dataclasses import replace
from itertools import groupby
from statistics import fmean

import torch
from torch import Tensor

from reindrive.config.errors import UserError
from reindrive.config.ranks import join_ranks
from reindrive.config.seeds import seeded
from reindrive.data_builders.cases import Case
from reindrive.generators.base import Prepared, sample_latents
from reindrive.metrics.signals import Signals, background_drift, diversity, foreign_colour
from reindrive.metrics.true_error import TrueError
from reindrive.metrics.truth import true_errors
from reindrive.reward.pairwise import PairwiseReward
from reindrive.rl.config import RlConfig
from reindrive.rl.policy import Policy

CASES_DRAWN_TWICE = 4
"""Diversity needs two samples of a condition."""
STILL = 1e-4
"""Added above and below a ratio of signals, so that a single frame or a still scene gives 1."""


class Evaluation:
    """Each rank samples and measures its share of the cases."""

    def __init__(self, cases: list[Case], policy: Policy, reward: PairwiseReward, config: RlConfig) -> None:
        self.ranks = join_ranks(config.torch_device)
        self.cases, self.generator, self.reward, self.config = self.ranks.share(cases), policy.generator, reward, config
        self.draws = [
            max(config.evaluation_samples, 1 + (index < CASES_DRAWN_TWICE))
            for index in self.ranks.share(range(len(cases)))
        ]
        self.batches = self._batches()
        has_truth = any(case.truth is not None for case in self.cases)
        self.error = TrueError(config.torch_device) if has_truth else None
        with policy.lora.using(policy.start):
            self.before = self.sample()
        self.units = [
            [reward.units(video, case.condition) for video in videos[: config.evaluation_samples]]
            for case, videos in zip(self.cases, self.before, strict=True)
        ]
        if not any(self.ranks.joined([len(units) for per_case in self.units for units in per_case])):
            raise UserError(
                f"{config.reward.units} finds no vehicle in the starting model's videos; "
                "use --reward.units scene, or lower reward.detector_threshold."
            )

    def sample(self) -> list[Tensor]:
        """Each case's videos under the current weights. The noise ignores the run's seed, so runs are comparable."""
        videos: list[Tensor] = []
        for indices, prepared in self.batches:
            draws = [self.draws[index] for index in indices]
            names = [self.cases[index].scenario.name for index in indices]
            seeds = [
                seeded("evaluation", name, n) for name, count in zip(names, draws, strict=True) for n in range(count)
            ]
            rows = replace(prepared, control=prepared.control.repeat_interleave(torch.tensor(draws), dim=0))
            latents = sample_latents(self.generator, rows, seeds, self.config.solver_steps)
            videos += self.generator.decode(latents).cpu().split(draws)
        return videos

    def measure(self, sampled: list[Tensor]) -> dict[str, float]:
        """Means over cases and draws: `win_probability` and, where truth exists, the vehicle and background errors."""
        values, min_size_px = [], self.config.reward.min_size_px
        for case, videos, baselines, found in zip(self.cases, sampled, self.before, self.units, strict=True):
            for video, baseline, units in zip(videos, baselines, found, strict=False):
                if len(units):
                    values.append(("win_probability", self.reward.win_probability(video, baseline, units)))
                if self.error and case.truth is not None:
                    values += true_errors(self.error, video, case.truth, case.condition, min_size_px).items()
        return self._means(values)

    def signals(self, sampled: list[Tensor]) -> dict[str, float]:
        """`sharpness`, `motion` and `diversity` as ratios to the start, `background_drift` and `foreign_colour`."""
        now, start = self._levels(sampled), self._levels(self.before)
        pairs = zip(self.cases, sampled, self.before, strict=True)
        measures = (background_drift, foreign_colour)
        drifts = [(drift.__name__, drift(a[0], b[0], case.condition)) for case, a, b in pairs for drift in measures]
        return {name: (now[name] + STILL) / (start[name] + STILL) for name in now} | self._means(drifts)

    def _levels(self, sampled: list[Tensor]) -> dict[str, float]:
        values = []
        for videos in sampled:
            first, *others = map(Signals.of, videos)
            values += [("sharpness", first.sharpness), ("motion", first.motion)]
            if others:
                values.append(("diversity", diversity([first, *others])))
        return self._means(values)

    def _means(self, values: list[tuple[str, float]]) -> dict[str, float]:
        by_name = defaultdict(list)
        for name, value in self.ranks.joined(values):
            by_name[name].append(value)
        return {name: fmean(numbers) for name, numbers in by_name.items()}

    def _batches(self) -> list[tuple[list[int], Prepared]]:
        """Runs of cases with one prompt, encoded together and kept off the GPU."""
        batches, size = [], self.config.micro_batch
        for _, run in groupby(range(len(self.cases)), lambda i: (i // size, self.cases[i].condition.prompt)):
            indices = list(run)
            batches.append((indices, self.generator.prepare(*(self.cases[i].condition for i in indices)).on_cpu()))
        return batches
