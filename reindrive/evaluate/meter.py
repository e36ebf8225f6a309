"""Every metric of one video, and their means over many."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from reindrive.config.errors import UserError
from reindrive.data_builders.cases import Case
from reindrive.evaluate.names import METRICS, Metric
from reindrive.evaluate.protocols import shot_key
from reindrive.metrics.agents import agent_ious
from reindrive.metrics.frames import consistency, frechet_distance, smoothness
from reindrive.metrics.lanes import lane_ious
from reindrive.metrics.networks import Network
from reindrive.metrics.true_error import TrueError
from reindrive.metrics.truth import true_errors
from reindrive.reward.pairwise import PairwiseReward
from reindrive.scene.scenarios import Scenario

Readings = Iterator[tuple[str, float | str]]
"""Each metric's key with its value, or with the reason why it has none."""
NO_VEHICLE = "no vehicle is large enough to judge"
NO_TRUTH = "only the synthetic world has the true video of an edit, and only in the scene's own weather"
NO_SCENE = "a scenario that gives a condition video has no boxes, map or recording"


@dataclass
class Tally:
    """What one model's videos scored under one protocol."""

    values: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    reasons: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    features: list[Tensor] = field(default_factory=list)
    recorded: dict[object, Tensor] = field(default_factory=dict)
    """Features of the same frames as they were recorded, once for each shot."""

    @staticmethod
    def join(parts: list["Tally"]) -> "Tally":
        whole = Tally(features=[features for part in parts for features in part.features])
        whole.recorded = {shot: features for part in parts for shot, features in part.recorded.items()}
        for part in parts:
            for key in {*part.values, *part.reasons}:
                whole.values[key] += part.values[key]
                whole.reasons[key] += part.reasons[key]
        return whole


@dataclass
class Meter:
    networks: dict[str, Network]
    reward: PairwiseReward | None
    """None if there is no baseline."""
    device: torch.device
    min_size_px: float
    detected_frames: int
    metrics: tuple[Metric, ...] = METRICS
    recorded: dict[object, Tensor] = field(default_factory=dict)
    """Features of each shot's recorded frames, which the Fréchet distance is measured from."""

    def add_recording(self, scenario: Scenario, video: Tensor) -> None:
        if embed := self.networks["distribution"].run:
            self.recorded[shot_key(scenario)] = embed(video)

    def measure(
        self,
        tally: Tally,
        video: Tensor,
        baseline: Tensor | None,
        case: Case,
        more: dict[str, float | str] | None = None,
    ) -> dict[str, float]:
        """Add a video to the tally, with `more` readings that were taken elsewhere, and return its own scores."""
        if case.labels is None:
            tally.reasons["fid"].append(NO_SCENE)
        elif embed := self.networks["distribution"].run:
            tally.features.append(embed(video))
            tally.recorded[shot_key(case.scenario)] = self.recorded[shot_key(case.scenario)][: len(video)]
        readings = dict([*self._paired(video, baseline, case), *self._placed(video, case), *self._alone(video)])
        readings, scores = readings | (more or {}), {}
        for metric in (metric for metric in self.metrics if metric.key in readings):
            if isinstance(reading := readings[metric.key], str):
                tally.reasons[metric.key].append(reading)
            elif not abs(reading) < torch.inf:
                tally.reasons[metric.key].append("its network returned something that is not a number")
            else:
                tally.values[metric.key].append(reading)
                scores[self._named(metric)[0]] = reading
        return scores

    def summarise(self, tally: Tally, baseline: Tally | None) -> dict[str, dict[str, Any]]:
        """Each metric's `value` and `baseline` under the name that its network earns, or else the `reason`."""
        summary = {}
        for metric in self.metrics:
            key, title = self._named(metric)
            network = self.networks.get(metric.role or "")
            reasons = [network.why_missing] if network and not network.run else tally.reasons[metric.key]
            value = self._mean(metric, tally)
            if metric.key == "fid" and not reasons and value is None:
                reasons = ["it needs two frames or more, with features that are numbers"]
            summary[key] = {
                "title": title,
                "higher_is_better": metric.higher_is_better,
                "value": value,
                "baseline": baseline and self._mean(metric, baseline),
                "videos": len(tally.features if metric.key == "fid" else tally.values[metric.key]),
                "network": network and network.name,
                "substitute_for": metric.title if key != metric.key else None,
                "reason": "; ".join(dict.fromkeys(reasons)) or None,
            }
        return summary

    def _named(self, metric: Metric) -> tuple[str, str]:
        network = self.networks.get(metric.role or "")
        return metric.substitute if network and network.run and not network.is_standard else (metric.key, metric.title)

    def _mean(self, metric: Metric, tally: Tally) -> float | None:
        if metric.key != "fid":
            return fmean(values) if (values := tally.values[metric.key]) else None
        if min(sum(map(len, features)) for features in (tally.features, tally.recorded.values())) < 2:
            return None
        generated, recorded = torch.cat(tally.features), torch.cat([*tally.recorded.values()])
        return frechet_distance(generated, recorded) if (generated.sum() + recorded.sum()).isfinite() else None

    @cached_property
    def _true_error(self) -> TrueError | str:
        try:
            return TrueError(self.device)
        except UserError as error:
            return str(error)

    def _paired(self, video: Tensor, baseline: Tensor | None, case: Case) -> Readings:
        if baseline is None or self.reward is None:
            yield "win_probability", "there is nothing to beat; give --adapter or --baseline"
        elif len(units := self.reward.units(baseline, case.condition)):
            yield "win_probability", self.reward.win_probability(video, baseline, units)
        else:
            yield "win_probability", NO_VEHICLE if case.labels or self.reward.detector else NO_SCENE
        error = NO_TRUTH if case.truth is None else self._true_error
        if isinstance(error, str):
            yield from (("vehicle_error", error), ("background_error", error))
        elif case.truth is not None:
            yield "vehicle_error", NO_VEHICLE
            yield from true_errors(error, video, case.truth, case.condition, self.min_size_px).items()

    def _placed(self, video: Tensor, case: Case) -> Readings:
        if (labels := case.labels) is None:
            yield from ((key, NO_SCENE) for key in ("nta_iou", "ntl_iou", "lane_iou"))
            return
        if detector := self.networks["detector"].run:
            # Counted back from the last, since the first frame mostly copies the reference image.
            count = min(self.detected_frames, len(video))
            ious = agent_ious(video, labels, detector, [len(video) - 1 - n * len(video) // count for n in range(count)])
            yield "nta_iou", float(ious.mean()) if len(ious) else "no vehicle is wholly inside the picture"
        if segmenter := self.networks["lanes"].run:
            ious = 100 * lane_ious(video, labels, segmenter)
            reason = "no map line is in view" if labels.map_lines else "the log has no map lines"
            yield "ntl_iou", float(ious.mean()) if len(ious) else reason
            yield "lane_iou", float(ious[:, 0].mean()) if len(ious) else reason

    def _alone(self, video: Tensor) -> Readings:
        still = "a clip of one frame has no motion" if len(video) < 3 else None
        if interpolator := self.networks["interpolator"].run:
            yield "motion_smoothness", still or smoothness(video, interpolator)
        if embed := self.networks["consistency"].run:
            yield "background_consistency", still or consistency(embed(video))
        if rate := self.networks["quality"].run:
            yield "image_quality", float(rate(video).float().mean())
