"""Progress, measured against the starting model on fixed noise. A group's mean win rate cannot show it."""

from collections import defaultdict
from statistics import fmean

from torch import Tensor

from reindrive.config.errors import UserError
from reindrive.config.seeds import seeded
from reindrive.data_builders.cases import Case
from reindrive.generators.base import sample_latents
from reindrive.metrics.true_error import TrueError
from reindrive.render.units import Units
from reindrive.reward.pairwise import PairwiseReward
from reindrive.rl.config import RlConfig
from reindrive.rl.policy import Policy


class Evaluation:
    def __init__(self, cases: list[Case], policy: Policy, reward: PairwiseReward, config: RlConfig) -> None:
        self.cases, self.generator, self.reward, self.config = cases, policy.generator, reward, config
        self.prepared = [self.generator.prepare(case.condition) for case in cases]
        has_truth = any(case.truth is not None for case in cases)
        self.error = TrueError(config.torch_device) if has_truth else None
        with policy.lora.using(policy.start):
            self.before = self.sample()
        self.units = [
            [reward.units(video, case.condition) for video in videos]
            for case, videos in zip(cases, self.before, strict=True)
        ]
        if not any(len(units) for per_case in self.units for units in per_case):
            raise UserError(
                f"{config.reward.units} finds no vehicle in the starting model's videos; "
                "use --reward.units scene, or lower reward.detector_threshold."
            )

    def sample(self) -> list[Tensor]:
        """Each case's videos under the current weights. The noise ignores the run's seed, so runs are comparable."""
        videos = []
        for case, prepared in zip(self.cases, self.prepared, strict=True):
            seeds = [seeded("evaluation", case.scenario.name, draw) for draw in range(self.config.evaluation_samples)]
            latents = sample_latents(self.generator, prepared, seeds, self.config.solver_steps)
            videos.append(self.generator.decode(latents).cpu())
        return videos

    def measure(self, sampled: list[Tensor]) -> dict[str, float]:
        """Means over cases and draws: `win_probability` and, where truth exists, the vehicle and background errors."""
        values = defaultdict(list)
        for case, videos, baselines, found in zip(self.cases, sampled, self.before, self.units, strict=True):
            vehicles = Units.from_scene(case.condition, self.config.reward.min_size_px)
            for video, baseline, units in zip(videos, baselines, found, strict=True):
                if len(units):
                    values["win_probability"].append(self.reward.win_probability(video, baseline, units))
                if self.error and case.truth is not None:
                    values["vehicle_error"].append(self.error.vehicles(video, case.truth, vehicles))
                    values["background_error"].append(self.error.background(video, case.truth, case.condition))
        return {name: fmean(numbers) for name, numbers in values.items()}
