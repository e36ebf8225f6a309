"""Scenarios resolved into conditions. Planning checks them all at little cost, and rendering can then be streamed."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Literal, TypeVar

import torch
from torch import Tensor

from reindrive.completion import DEFAULT_COMPLETION, complete_vehicles, load_completer
from reindrive.config.command import several
from reindrive.config.compute import Compute
from reindrive.config.console import progress, say
from reindrive.config.errors import Problems, UserError
from reindrive.config.parallel import in_workers
from reindrive.config.seeds import digest
from reindrive.data_builders import gaussians
from reindrive.data_builders.supplied import supplied_condition
from reindrive.logs import expand_sources, open_scene, scene_digest
from reindrive.logs.synthetic import true_video
from reindrive.reconstruction.views import open_recording
from reindrive.render import Condition, render_points
from reindrive.render.silhouettes import visible_extents
from reindrive.scene import Clip, Scene, Shot
from reindrive.scene.clip import Unsuitable, camera_named
from reindrive.scene.edits import apply_edits
from reindrive.scene.fingerprint import digest_tensors, fingerprint_of
from reindrive.scene.labels import Labels
from reindrive.scene.scenarios import ALL, AUTO, Scenario, file_key, read_scenarios
from reindrive.scene.scene import SYNTHETIC
from reindrive.scene.shadows import without_shadows
from reindrive.scene.windows import best_start

CASES_PER_JOB = 4
"""A worker hands back a whole job at once, so this bounds the memory that streaming takes."""


@dataclass(frozen=True, kw_only=True)
class ScenarioConfig:
    scenarios: str
    """A scenario file, or the name of a shipped set."""
    scenes: tuple[str, ...] = several(
        "Run every scenario on each of these in place of its own: stored scenes, raw logs or folders of them.", ()
    )
    completion: str = DEFAULT_COMPLETION
    """What fills the unseen sides of vehicles: none, mirror, nano or a folder written by `reindrive completion`."""
    reconstruction: str | None = None
    """Condition on Gaussians from this network, not on LiDAR points: nano, or a `reconstruction` or `cotrain` run."""
    depth: str = "auto"
    """For reconstruction: files, lidar or a transformers model of metric depth; auto takes the first there is."""
    workers: int | None = None
    """Processes that render scenes; by default one per core, up to 8."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to run; auto takes a GPU if there is one."""

    def gaussians_digest(self) -> str | None:
        """Changes when the network or the depth does; None for pseudo-images."""
        return gaussians.gaussians_digest(self.reconstruction, self.depth) if self.reconstruction else None

    @property
    def renderers(self) -> int | None:
        """The workers. A GPU reconstructs faster than they would, and they cannot use it."""
        on_gpu = self.reconstruction and Compute(device=self.device).torch_device != torch.device("cpu")
        return 0 if on_gpu and self.workers is None else self.workers

    def at_size(self, clip: Clip) -> "CaseConfig":
        return CaseConfig(clip=clip, **{column.name: getattr(self, column.name) for column in fields(ScenarioConfig)})


@dataclass(frozen=True, kw_only=True)
class CaseConfig(ScenarioConfig):
    clip: Clip = Clip()


@dataclass(frozen=True)
class Plan:
    """One video that is known to render. Its scenario has a number as its start, and names its camera."""

    scenario: Scenario
    place: str
    fingerprint: str
    """Changes when the scenario or the content of its scene does."""
    family: str
    """The name that the videos of one scenario's cameras share."""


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


Video = TypeVar("Video", Plan, Case)


def load_scenarios(config: ScenarioConfig) -> dict[str, Scenario]:
    """The whole expanded set, each scenario under the place where it stands. No scene is opened."""
    return read_scenarios(config.scenarios, expand_sources(config.scenes) if config.scenes else (), _scenes_in)


def build_cases(
    config: CaseConfig, with_truth: bool = False, check: Callable[[Case], None] = lambda case: None
) -> list[Case]:
    """Render every scenario, opening each scene once, and report together all that are wrong or fail `check`."""
    problems, cases = Problems(), []
    for case in _for_each_scenario(_Builder(config, with_truth).plan_and_render, config, problems):
        with problems.at(case.place):
            try:
                check(case)
                cases.append(case)
            except UserError as error:
                if not case.scenario.optional:
                    raise
                say(f"Passing over {case.place}: {error}")
    return _complete(cases, config, problems)


def plan_cases(
    config: CaseConfig, opener: Callable[[str], Scene] | None = None, cameras: tuple[str, ...] = ()
) -> list[Plan]:
    """Check every scenario against its scene without rendering it, and report together all that are wrong.

    `opener` reads scenes for another renderer, and `cameras` are for the scenarios that name none.
    """
    problems, builder = Problems(), _Builder(config, opener=opener, cameras=cameras)
    return _complete(_for_each_scenario(builder.plan, config, problems), config, problems)


def stream_cases(config: CaseConfig, plans: Sequence[Plan], with_truth: bool = False) -> Iterator[tuple[Plan, Case]]:
    """Render any share of the plans, scene by scene, holding only a few cases at a time."""
    by_scene: dict[str, list[Plan]] = defaultdict(list)
    for plan in plans:
        by_scene[plan.scenario.source].append(plan)
    jobs = [own[n : n + CASES_PER_JOB] for own in by_scene.values() for n in range(0, len(own), CASES_PER_JOB)]
    for job, cases in zip(jobs, in_workers(_Builder(config, with_truth).render, jobs, config.renderers), strict=True):
        yield from zip(job, cases, strict=True)


def _scenes_in(source: str) -> list[str]:
    try:
        return expand_sources(source)
    except UserError:
        if source.startswith(SYNTHETIC) and "-" in source:
            raise
        return [source]  # opening it reports this, together with the mistakes of the other scenarios


def _for_each_scenario(
    job: Callable[[str, Scenario], list[Video]], config: CaseConfig, problems: Problems
) -> list[Video]:
    """The results of `job` in the order of the scenarios, worked out scene by scene."""
    scenarios = load_scenarios(config)
    load_completer(config.completion)  # a wrong name is refused once, and workers inherit the model
    if not config.gaussians_digest() and config.depth != ScenarioConfig.depth:
        raise UserError("depth is for Gaussians; add --config freegen or --reconstruction, or leave it out.")
    if config.reconstruction and config.completion != ScenarioConfig.completion:
        raise UserError("completion is for LiDAR points, and does nothing to Gaussians; leave it out.")
    by_scene: dict[str, dict[str, Scenario]] = defaultdict(dict)
    for place, scenario in scenarios.items():
        by_scene[scenario.source][place] = scenario
    results: dict[str, list[Video]] = {}
    outcomes = in_workers(partial(_for_one_scene, job), list(by_scene.values()), config.renderers)
    for found, mistakes, notes in progress(outcomes, "Scenes", len(by_scene)):
        results |= found
        problems.messages += mistakes
        for note in notes:
            say(note)
    return [result for place in scenarios for result in results.get(place, [])]


def _for_one_scene(
    job: Callable[[str, Scenario], list[Video]], scenarios: dict[str, Scenario]
) -> tuple[dict[str, list[Video]], list[str], list[str]]:
    results, mistakes, notes = {}, [], []
    for place, scenario in scenarios.items():
        try:
            results[place] = job(place, scenario)
        except UserError as error:
            if isinstance(error, Unsuitable) and scenario.optional:
                notes.append(f"Passing over {place}: {error}")
                continue
            mistakes.append(f"{place}: {error}")
            if isinstance(error, _Unreadable):
                break
    return results, mistakes, notes


def _complete(videos: list[Video], config: CaseConfig, problems: Problems) -> list[Video]:
    places: dict[str, str] = {}
    for video in videos:  # a further camera's name is known only now
        if (other := places.setdefault(file_key(video.scenario.name), video.place)) != video.place:
            problems.messages.append(
                f"{video.place}: '{video.scenario.name}' also names a video of {other}; rename one."
            )
    problems.raise_any()
    if not videos:
        raise UserError(f"no scenario of {config.scenarios} suits its scenes; see the reasons above.")
    return videos


class _Unreadable(UserError):
    """Said once for a scene, however many scenarios name it."""


class _Builder:
    """Keeps the last scene open, since scenarios come scene by scene."""

    def __init__(
        self,
        config: CaseConfig,
        with_truth: bool = False,
        opener: Callable[[str], Scene] | None = None,
        cameras: tuple[str, ...] = (),
    ) -> None:
        self.config, self.with_truth, self.cameras = config, with_truth, cameras
        self.opener = opener or (partial(open_recording, depth=config.depth) if config.reconstruction else open_scene)
        self._opened: dict[str, tuple[Scene, str]] = {}
        self.gaussians = config.reconstruction and gaussians.GaussianConditions(
            config.reconstruction, config.depth, Compute(device=config.device).torch_device
        )

    def plan(self, place: str, scenario: Scenario) -> list[Plan]:
        """One plan per camera. The first keeps the scenario's name, and the others are NAME.CAMERA."""
        if self.config.reconstruction:
            gaussians.require_suitable(scenario)
        if scenario.condition:
            given, fps = supplied_condition(scenario, self.config.clip)
            content = digest_tensors([given.control, given.reference])
            return [Plan(scenario, place, digest(content, fps, scenario.prompt), scenario.name)]
        scene, content = self._open(scenario.scene)
        named = scenario.cameras or self.cameras
        asked = [own for name in named for own in (scene.cameras if name.lower() == ALL else [name])]
        cameras = tuple(dict.fromkeys(camera_named(scene, name) for name in asked)) or (camera_named(scene, None),)
        if scenario.start == AUTO:
            scenario = replace(scenario, start=best_start(scene, self.config.clip, cameras[0], scenario.edits))
        scenario = replace(scenario, cameras=cameras)
        self._edited(scene, scenario)
        if self.config.reconstruction:
            gaussians.require_views(scene, cameras, self.config.depth)
        return [
            Plan(
                replace(scenario, name=f"{scenario.name}.{camera}" if number else scenario.name, camera=camera),
                place,
                digest(content, scenario.start, cameras[0], camera, scenario.prompt, scenario.edits),
                scenario.name,
            )
            for number, camera in enumerate(cameras)
        ]

    def render(self, plans: list[Plan]) -> list[Case]:
        return [self._case(plan.scenario, plan.place) for plan in plans]

    def plan_and_render(self, place: str, scenario: Scenario) -> list[Case]:
        return self.render(self.plan(place, scenario))

    def _case(self, scenario: Scenario, place: str) -> Case:
        if scenario.condition:
            return Case(scenario, place, *supplied_condition(scenario, self.config.clip), truth=None)
        scene, _ = self._open(scenario.scene)
        shot = Shot.of(scene, self.config.clip, int(scenario.start), scenario.camera)
        config, edited = self.config, self._edited(scene, scenario)
        if self.gaussians:
            condition, labels = self.gaussians(scene, edited, shot, scenario.prompt)
        else:
            edited = complete_vehicles(without_shadows(scene, edited, shot), shot, config.completion)
            rendering = render_points(edited, shot)
            condition = Condition.of(edited, shot, rendering, scenario.prompt)
            labels = Labels.of(edited, shot, *visible_extents(edited, shot, rendering))
        truth = true_video(edited, shot) if self.with_truth else None
        return Case(scenario, place, condition, scene.fps, truth, labels)

    def _edited(self, scene: Scene, scenario: Scenario) -> Scene:
        shot = Shot.of(scene, self.config.clip, int(scenario.start), scenario.cameras[0])
        return apply_edits(scene, shot, scenario.edits)

    def _open(self, source: str) -> tuple[Scene, str]:
        if source not in self._opened:
            self._opened.clear()
            try:
                scene = self.opener(source)
            except UserError as error:
                raise _Unreadable(str(error)) from error
            content = fingerprint_of(scene)  # in which points stand for the images, and Gaussians need no points
            self._opened[source] = (
                scene,
                digest(content, scene_digest(source)) if self.config.reconstruction else content,
            )
        return self._opened[source]
