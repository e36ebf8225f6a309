"""`reindrive mine`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from reindrive.authoring.files import require_replaceable, write_scenarios
from reindrive.authoring.misses import MIN_CONFIDENCE, Misses
from reindrive.authoring.real_time import play
from reindrive.config.console import progress, say
from reindrive.config.errors import UserError, require_at_least
from reindrive.config.extras import import_function
from reindrive.data_builders.cases import Case, ScenarioConfig, plan_cases, stream_cases
from reindrive.generate.model import ChosenModel, ModelConfig
from reindrive.generate.sampling import Sampler
from reindrive.perception.detectors import DEFAULT_DETECTOR, load_scoring_detector, require_detector

Hardness = Callable[[Tensor, Case, list[str]], float | None]
"""From a video [T, H, W, 3], its case and the ids of the edited vehicles. Higher is harder; None cannot be told."""


@dataclass(frozen=True, kw_only=True)
class MiningConfig(ModelConfig, ScenarioConfig):
    """Generate each scenario's video, rank them by how hard they are, and write the hardest as a set for `rl`."""

    output: str
    """The scenario file to write."""
    keep: int | None = None
    """How many to keep; by default the hardest quarter. Held-out scenarios are carried over besides, unranked."""
    function: str | None = None
    """module:name of f(video, case, edited_ids), higher for harder. By default, how badly the detector misses them."""
    detector: str = DEFAULT_DETECTOR
    """For the default: a transformers detector, or YOLO weights such as yolo26x.pt."""
    detector_frames: int = 4
    """Frames of each video that the detector reads."""
    seed: int = 0
    """With a scenario's name, decides its noise, as in `generate`."""
    overwrite: bool = False
    """Replace a file that this command did not write, or that has been changed since."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, keep=1 if self.keep is None else self.keep, detector_frames=self.detector_frames)


def mine(config: MiningConfig) -> dict[str, Any]:
    """Return the `file`, and the `ranking`, hardest first, each with `name`, `score` and `kept`."""
    path, model = Path(config.output).expanduser(), ChosenModel.of(config)
    if path.resolve() == Path(config.scenarios).expanduser().resolve():
        raise UserError(f"{path} is the set that is being ranked; choose another --output.")
    require_replaceable(path, config.overwrite)
    own, cases = config.function and import_function(config.function, "function"), config.at_size(model.clip)
    if not own:
        require_detector(config.detector)
    plans = [plan for plan in plan_cases(cases) if plan.scenario.name == plan.family]
    if not (ranked := [plan for plan in plans if not plan.scenario.held_out]):
        raise UserError(f"every scenario of {config.scenarios} is held out, so none may be trained on.")
    edited = {plan: played.edited_vehicles() for plan, played in play(ranked, model.clip)}
    hardness = own or Misses(
        load_scoring_detector(config.detector, MIN_CONFIDENCE, config.torch_device, config.dtype),
        config.detector_frames,
    )
    sampler, scores = Sampler(model.load(config), model.clip.frames, model.solver_steps), {}
    for plan, case in progress(stream_cases(cases, ranked), "Ranking", len(ranked)):
        video = sampler(case.condition, config.seed, plan.scenario.name)[0]
        scores[plan] = _number(hardness(video, case, edited.get(plan, [])), plan.scenario.name)
    ranked.sort(key=lambda plan: math.inf if (score := scores[plan]) is None else -score)
    if not (scored := [plan for plan in ranked if scores[plan] is not None]):
        raise UserError("no scenario shows a vehicle large enough to be scored; give your own --function.")
    kept = scored[: config.keep or math.ceil(len(scored) / 4)]
    if len(kept) < len(scored) and scores[scored[0]] == scores[scored[-1]]:
        raise UserError(
            f"all {len(scored)} scenarios score {scores[scored[0]]:g}, so none is the hardest; "
            "give another --detector or --function."
        )
    held_out = [plan for plan in plans if plan.scenario.held_out]
    write_scenarios(
        path, [plan.scenario for plan in (*kept, *held_out)], f"The hardest of {Path(config.scenarios).name}"
    )
    say(f"Wrote {path}")
    ranking = [{"name": plan.scenario.name, "score": scores[plan], "kept": plan in kept} for plan in ranked]
    return {"file": str(path), "ranking": ranking}


def show(result: dict[str, Any]) -> None:
    for row in result["ranking"]:
        print(f"{'-' if row['score'] is None else format(row['score'], '.3f'):>9} {'*' * row['kept']:1} {row['name']}")


def _number(score: Any, name: str) -> float | None:
    try:
        if score is None or math.isfinite(score := float(score)):
            return score
    except (TypeError, ValueError, RuntimeError):
        pass
    raise UserError(f"the function gave {str(score)[:60]} for '{name}'; return one finite number, or None.")
