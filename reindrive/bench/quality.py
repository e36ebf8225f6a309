"""Time to quality: how soon our defaults reach the least true vehicle error that the baseline ever has."""

from dataclasses import dataclass, replace
from typing import Any

from reindrive.bench.sides import Side
from reindrive.bench.timing import Timing, timed
from reindrive.config.console import progress, say
from reindrive.config.errors import UserError, require_at_least
from reindrive.config.stopwatch import now
from reindrive.data_builders.cases import Case, build_cases
from reindrive.rl.config import RlConfig
from reindrive.rl.evaluation import Evaluation


@dataclass(frozen=True)
class Race:
    """The settings of `time-to-quality`."""

    scenarios: str = "nano"
    """A set with synthetic scenes, some of them held out."""
    steps: int = 40
    """The baseline's. We get up to the baseline's time."""
    evaluate_every: int = 5
    """Steps between evaluations, whose time is not counted."""
    seed: int = 0
    """Of both runs."""
    learning_rate: float | None = None
    """Of both runs, for a search; by default each recipe's own."""

    def __post_init__(self) -> None:
        require_at_least(1, steps=self.steps, evaluate_every=self.evaluate_every)


def time_to_quality(ours: Side, baseline: Side, race: Race) -> dict[str, Any]:
    """Both clocks include rendering the scenarios and loading the models."""
    config, began = replace(ours.config("rl", RlConfig), scenarios=race.scenarios), now()
    cases = build_cases(config, with_truth=True)
    rendering = now() - began
    held_out = [case for case in cases if case.scenario.held_out and case.truth is not None]
    if not held_out or all(case.scenario.held_out for case in cases):
        raise UserError(f"{race.scenarios} needs scenarios to train on, and held-out ones of synthetic scenes.")
    meter = _Meter(ours, config, held_out)
    theirs, _ = _curve(baseline, race, cases, meter, rendering, None)
    best = min(theirs[1:], key=lambda point: point["vehicle_error"])
    mine, timing = _curve(ours, race, cases, meter, rendering, best)
    reached = mine[-1]["vehicle_error"] <= best["vehicle_error"]
    improved = best["vehicle_error"] < theirs[0]["vehicle_error"]
    return {
        "name": "time-to-quality",
        "seconds": mine[-1]["seconds"],
        "peak_memory_mb": timing.peak_memory_mb,
        "baseline_seconds": best["seconds"],
        "speedup": best["seconds"] / mine[-1]["seconds"] if reached and improved else None,
        "reached": reached,
        "baseline_improved": improved,
        "curve": mine,
        "baseline_curve": theirs,
    }


class _Meter:
    """Measures either side's LoRA on one generator, with one noise."""

    def __init__(self, side: Side, config: RlConfig, cases: list[Case]) -> None:
        self.policy = side.policy(config)
        self.evaluation = Evaluation(cases, self.policy, side.judge(config), config)

    def __call__(self, weights: Any) -> dict[str, float]:
        """With our solver steps, which lower the error by themselves and so must serve both sides."""
        with self.policy.lora.using(weights):
            return self.evaluation.measure(self.evaluation.sample())


def _curve(
    side: Side, race: Race, cases: list[Case], meter: _Meter, seconds: float, goal: dict[str, Any] | None
) -> tuple[list[dict[str, Any]], Timing]:
    config, began = side.config("rl", RlConfig), now()
    config = replace(config, seed=race.seed, learning_rate=race.learning_rate or config.learning_rate)
    with side.trainer(config, [case.condition for case in cases if not case.scenario.held_out]) as trainer:
        seconds += now() - began
        run, weights = trainer.run, trainer.policy.lora.snapshot
        curve = [{"step": 0, "seconds": seconds, **meter(weights())}]
        for run.step in progress(range(1, race.steps * (100 if goal else 1) + 1), "Steps"):
            timing = timed(lambda clock: trainer.step(run.step, clock), None, {}, on_gpu=side.on_gpu)
            seconds += timing.seconds
            if run.step % race.evaluate_every == 0 or run.step == race.steps:
                curve.append({"step": run.step, "seconds": seconds, **meter(weights())})
                say(f"Step {run.step}, {seconds:.0f} s: vehicle error {curve[-1]['vehicle_error']:.4f}")
                if goal and (curve[-1]["vehicle_error"] <= goal["vehicle_error"] or seconds > goal["seconds"]):
                    break
    return curve, timing
