"""Scenarios resolved into conditions. Planning checks them all at little cost, and rendering can then be streamed."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import groupby
from typing import Any

from torch import Tensor

from reindrive.completion import DEFAULT_COMPLETION, complete_vehicles
from reindrive.config.console import progress
from reindrive.config.errors import Problems
from reindrive.config.parallel import in_workers
from reindrive.config.seeds import digest
from reindrive.logs import open_scene
from reindrive.logs.synthetic import true_video
from reindrive.render import Condition, render_points
from reindrive.scene import Clip, Scene, Shot
from reindrive.scene.edits import apply_edits
from reindrive.scene.fingerprint import fingerprint_of
from reindrive.scene.labels import Labels
from reindrive.scene.scenarios import Scenario, read_scenarios

CASES_PER_JOB = 4
"""A worker hands back a whole job at once, so this bounds the memory that streaming takes."""


@dataclass(frozen=True, kw_only=True)
class ScenarioConfig:
    scenarios: str
    """A scenario file, or the name of a shipped set."""
    completion: str = DEFAULT_COMPLETION
    """How the unseen sides of vehicles are filled."""
    workers: int | None = None
    """Processes that render scenes; by default one per core, up to 8."""

    def at_size(self, clip: Clip) -> "CaseConfig":
        return CaseConfig(clip=clip, **{column.name: getattr(self, column.name) for column in fields(ScenarioConfig)})


@dataclass(frozen=True, kw_only=True)
class CaseConfig(ScenarioConfig):
    clip: Clip = Clip()


@dataclass(frozen=True)
class Plan:
    """One video that is known to render."""

    scenario: Scenario
    place: str
    fingerprint: str
    """Changes when the scenario or the content of its scene does."""


@dataclass(frozen=True, eq=False)
class Case:
    scenario: Scenario
    place: str
    """The file, line and name of the scenario, for messages."""
    condition: Condition
    fps: float
    truth: Tensor | None
    """The true video of the edit, which only the synthetic world has."""
    labels: Labels | None = None
    """None for a scenario that gives a condition video in place of a scene."""


def build_cases(
    config: CaseConfig, with_truth: bool = False, check: Callable[[Case], None] = lambda case: None
) -> list[Case]:
    """Render every scenario, opening each scene once, and report together all that are wrong or fail `check`."""
    builder, problems = _Builder(config, with_truth), Problems()
    cases = _for_each_scenario(builder.plan_and_render, config, problems)
    for case in cases:
        with problems.at(case.place):
            check(case)
    problems.raise_any()
    return cases


def plan_cases(config: CaseConfig) -> list[Plan]:
    """Check every scenario against its scene without rendering it, and report together all that are wrong."""
    problems = Problems()
    plans = _for_each_scenario(_Builder(config).plan, config, problems)
    problems.raise_any()
    return plans


def stream_cases(config: CaseConfig, plans: Sequence[Plan], with_truth: bool = False) -> Iterator[tuple[Plan, Case]]:
    """Render any share of the plans, scene by scene, holding only a few cases at a time."""
    jobs = []
    for _, group in groupby(sorted(plans, key=lambda plan: plan.scenario.scene), lambda plan: plan.scenario.scene):
        of_scene = list(group)
        jobs += [of_scene[first : first + CASES_PER_JOB] for first in range(0, len(of_scene), CASES_PER_JOB)]
    for job, cases in zip(jobs, in_workers(_Builder(config, with_truth).render, jobs, config.workers), strict=True):
        yield from zip(job, cases, strict=True)


Job = Callable[[str, Scenario], list[Any]]


def _for_each_scenario(job: Job, config: CaseConfig, problems: Problems) -> list[Any]:
    """The results of `job` in the order of the scenarios, worked out scene by scene."""
    scenarios = read_scenarios(config.scenarios)
    by_scene: dict[str, dict[str, Scenario]] = defaultdict(dict)
    for place, scenario in scenarios.items():
        by_scene[scenario.scene][place] = scenario
    results: dict[str, list[Any]] = {}
    outcomes = in_workers(partial(_for_one_scene, job), list(by_scene.values()), config.workers)
    for found, messages in progress(outcomes, "Scenes", len(by_scene)):
        results |= found
        problems.messages += messages
    return [result for place in scenarios for result in results.get(place, [])]


def _for_one_scene(job: Job, scenarios: dict[str, Scenario]) -> tuple[dict[str, list[Any]], list[str]]:
    results, problems = {}, Problems()
    for place, scenario in scenarios.items():
        with problems.at(place):
            results[place] = job(place, scenario)
    return results, problems.messages


class _Builder:
    """Keeps the last scene open, since scenarios come scene by scene."""

    def __init__(self, config: CaseConfig, with_truth: bool = False) -> None:
        self.config, self.with_truth = config, with_truth
        self._opened: dict[str, tuple[Scene, str]] = {}

    def plan(self, place: str, scenario: Scenario) -> list[Plan]:
        scene, fingerprint = self._open(scenario.scene)
        apply_edits(scene, Shot.of(scene, self.config.clip, scenario.start, scenario.camera), scenario.edits)
        return [Plan(scenario, place, digest(replace(scenario, scene="", held_out=False), fingerprint))]

    def render(self, plans: list[Plan]) -> list[Case]:
        return [self._case(plan) for plan in plans]

    def plan_and_render(self, place: str, scenario: Scenario) -> list[Case]:
        return self.render(self.plan(place, scenario))

    def _case(self, plan: Plan) -> Case:
        scenario, (scene, _) = plan.scenario, self._open(plan.scenario.scene)
        shot = Shot.of(scene, self.config.clip, scenario.start, scenario.camera)
        edited = complete_vehicles(apply_edits(scene, shot, scenario.edits), shot, self.config.completion)
        condition = Condition.of(edited, shot, render_points(edited, shot), scenario.prompt)
        truth = true_video(edited, shot) if self.with_truth else None
        return Case(scenario, plan.place, condition, scene.fps, truth, Labels.of(edited, shot, condition.boxes[0]))

    def _open(self, source: str) -> tuple[Scene, str]:
        if source not in self._opened:
            self._opened.clear()
            scene = open_scene(source)
            self._opened[source] = scene, fingerprint_of(scene)
        return self._opened[source]
