"""Scenarios resolved into conditions."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from reindrive.completion import DEFAULT_COMPLETION, complete_vehicles
from reindrive.config.console import progress
from reindrive.config.errors import Problems
from reindrive.config.parallel import in_workers
from reindrive.logs import open_scene
from reindrive.logs.synthetic import true_video
from reindrive.render import Condition, render_points
from reindrive.scene import Clip, Scene, Shot
from reindrive.scene.edits import apply_edits
from reindrive.scene.scenarios import Scenario, read_scenarios


@dataclass(frozen=True, kw_only=True)
class CaseConfig:
    scenarios: str
    """A scenario file, or the name of a shipped set."""
    clip: Clip = Clip()
    completion: str = DEFAULT_COMPLETION
    """How the unseen sides of vehicles are filled."""
    workers: int | None = None
    """Processes that render scenes; by default one per core, up to 8."""


@dataclass(frozen=True, eq=False)
class Case:
    scenario: Scenario
    place: str
    """The file, line and name of the scenario, for messages."""
    condition: Condition
    fps: float
    truth: Tensor | None
    """The true video of the edit, which only the synthetic world has."""


def build_cases(
    config: CaseConfig, with_truth: bool = False, check: Callable[[Case], None] = lambda case: None
) -> list[Case]:
    """Render every scenario, opening each scene once, and report together all that are wrong or fail `check`."""
    scenarios = read_scenarios(config.scenarios)
    by_scene: dict[str, dict[str, Scenario]] = defaultdict(dict)
    for place, scenario in scenarios.items():
        by_scene[scenario.scene][place] = scenario
    work = partial(_cases_of_scene, config=config, with_truth=with_truth)
    cases: dict[str, Case] = {}
    problems = Problems()
    for built, messages in progress(in_workers(work, list(by_scene.values()), config.workers), "Scenes", len(by_scene)):
        cases |= {case.place: case for case in built}
        problems.messages += messages
        for case in built:
            with problems.at(case.place):
                check(case)
    problems.raise_any()
    return [cases[place] for place in scenarios]


def _cases_of_scene(
    scenarios: dict[str, Scenario], config: CaseConfig, with_truth: bool
) -> tuple[list[Case], list[str]]:
    cases, problems = [], Problems()
    first_place, first = next(iter(scenarios.items()))
    with problems.at(first_place):
        scene = open_scene(first.scene)
        for place, scenario in scenarios.items():
            with problems.at(place):
                cases.append(_case(scene, scenario, place, config, with_truth))
    return cases, problems.messages


def _case(scene: Scene, scenario: Scenario, place: str, config: CaseConfig, with_truth: bool) -> Case:
    shot = Shot.of(scene, config.clip, scenario.start, scenario.camera)
    edited = complete_vehicles(apply_edits(scene, shot, scenario.edits), shot, config.completion)
    condition = Condition.of(edited, shot, render_points(edited, shot), scenario.prompt)
    return Case(scenario, place, condition, scene.fps, true_video(edited, shot) if with_truth else None)
