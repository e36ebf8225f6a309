"""Check everything that a run needs before any model loads, and report all problems together."""

from dataclasses import dataclass, replace
from functools import partial

from reindrive.config.errors import Problems, UserError
from reindrive.config.files import digest_of
from reindrive.config.seeds import digest
from reindrive.data_builders.cases import Case, build_cases
from reindrive.generators.wan import find_model
from reindrive.render.units import Units
from reindrive.reward.judge import find_judge
from reindrive.rl.config import RlConfig
from reindrive.scene.scenarios import read_scenarios
from reindrive.training import Run


@dataclass(frozen=True)
class Inputs:
    run: Run
    model: str
    training: list[Case]
    held_out: list[Case]


def check_inputs(config: RlConfig) -> Inputs:
    problems = Problems()
    with problems.at():
        model = find_model(config.model)
    with problems.at():
        judge = find_judge(config.judge)
    with problems.at():
        config.reward.own_reward()
    with problems.at():
        scenarios = list(read_scenarios(config.scenarios).values())
        if all(scenario.held_out for scenario in scenarios):
            raise UserError(f"every scenario in {config.scenarios} is held out; leave at least one to train on.")
        if not problems.messages:
            content = [replace(scenario, scene=digest_of(scenario.scene)) for scenario in scenarios]
            run = Run(config, {"scenarios": digest(content), "model": digest_of(model), "judge": digest_of(judge)})
        cases = build_cases(config, with_truth=True, check=partial(_require_vehicle, config.reward.min_size_px))
    problems.raise_any()
    held_out = [case for case in cases if case.scenario.held_out]
    return Inputs(run, model, [case for case in cases if not case.scenario.held_out], held_out)


def _require_vehicle(min_size_px: float, case: Case) -> None:
    if not len(Units.from_scene(case.condition, min_size_px)):
        raise UserError(
            f"no vehicle of at least {min_size_px:g} px is visible, so there is nothing to judge; "
            "change start, camera or the edits, or raise the clip's size."
        )
