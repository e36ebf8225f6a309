"""Scenarios resolved into layouts. A scenario's cameras are one job, since they are drawn together."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeVar

import torch

from reindrive.config.errors import Problems, UserError
from reindrive.config.parallel import in_workers
from reindrive.config.seeds import digest
from reindrive.data_builders.cases import CASES_PER_JOB, CaseConfig, Plan, plan_cases
from reindrive.data_builders.surround_needs import require_contents
from reindrive.logs import open_shapes, scene_digest
from reindrive.render import Rendering, render_points
from reindrive.render.layout import Layout
from reindrive.render.silhouettes import visible_extents
from reindrive.scene import Actor, Clip, Points, Scene, Shot
from reindrive.scene.edits import apply_edits
from reindrive.scene.labels import Labels
from reindrive.scene.rig import Rig
from reindrive.scene.scenarios import ALL
from reindrive.scene.scene import PROMPT
from reindrive.scene.selection import EGO

Family = list[Plan]
"""One scenario's plans, one for each camera."""
Result = TypeVar("Result")
GREY = 128
UNMOVED = 0.02
"""In metres, and about as many radians."""


@dataclass(frozen=True, eq=False)
class Staging:
    """A scene, perhaps edited, before its cameras."""

    scene: Scene
    shots: list[Shot]
    renderings: list[Rendering]

    @staticmethod
    def of(scene: Scene, clip: Clip, start: int, cameras: Sequence[str] = ()) -> "Staging":
        """By default with every camera."""
        shots = [Shot.of(scene, clip, start, camera) for camera in cameras or scene.cameras]
        return Staging(scene, shots, [render_points(scene, shot) for shot in shots])

    @property
    def rig(self) -> Rig:
        return Rig.of(shot.camera for shot in self.shots)

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.scene, self.shots, [rendering.depth_m for rendering in self.renderings])

    @cached_property
    def labels(self) -> list[Labels]:
        pairs = zip(self.shots, self.renderings, strict=True)
        return [Labels.of(self.scene, shot, *visible_extents(self.scene, shot, drawn)) for shot, drawn in pairs]

    def recorded(self, frames: int | None = None) -> torch.Tensor:
        """uint8 [T, V, H, W, 3]: the first `frames` as the log has them, which no edit changes."""
        images = [[shot.recorded_image(self.scene, frame) for frame in shot.frames[:frames]] for shot in self.shots]
        return torch.stack(list(map(torch.stack, images)), dim=1)


def open_for_layout(source: str, needs: Collection[str] = (), method: str = "") -> Scene:
    scene = open_shapes(source)
    require_contents(scene, source, needs, method)
    return replace(scene, actors=tuple(map(_observed, scene.actors)))


def plan_families(config: CaseConfig, needs: Collection[str] = (), method: str = "") -> list[Family]:
    """Check every scenario, which by default has all its scene's cameras."""
    families: dict[str, Family] = defaultdict(list)
    for plan in plan_cases(config, partial(open_for_layout, needs=needs, method=method), (ALL,)):
        families[plan.family].append(plan)
    problems, contents = Problems(), dict[str, str]()
    for first, *_ in families.values():
        with problems.at(first.place):
            if first.scenario.condition:
                raise UserError("a layout is drawn from a scene, not from a condition video; give scene instead.")
            if (source := first.scenario.scene) not in contents:
                contents[source] = scene_digest(source)
    problems.raise_any()
    # Each view depends on the others, and on a map and images that the plan's own fingerprint leaves out.
    return [
        [replace(p, fingerprint=digest(p.fingerprint, p.scenario.cameras, contents[p.scenario.scene])) for p in family]
        for family in families.values()
    ]


def with_prompt(plans: list[Plan], prompt: str | None) -> list[Plan]:
    return plans if prompt is None else [replace(p, scenario=replace(p.scenario, prompt=prompt)) for p in plans]


def prompt_of(plan: Plan, scene: Scene) -> str:
    """A scenario that gives no prompt keeps its scene's weather."""
    return scene.caption if plan.scenario.prompt == PROMPT else plan.scenario.prompt


def stream_families(
    families: Sequence[Family], clip: Clip, workers: int | None, take: Callable[[Family, Staging], Result]
) -> Iterator[tuple[Family, Result]]:
    """What `take` makes of each family's staging."""
    return by_scene(families, workers, partial(_taken, take, clip))


def by_scene(
    families: Sequence[Family], workers: int | None, work: Callable[[Family, Scene], Result]
) -> Iterator[tuple[Family, Result]]:
    """What `work` makes of each family and its unedited scene, in workers, scene by scene."""
    sharing: dict[str, list[Family]] = defaultdict(list)
    for family in families:
        sharing[family[0].scenario.scene].append(family)
    jobs = [own[n : n + CASES_PER_JOB] for own in sharing.values() for n in range(0, len(own), CASES_PER_JOB)]
    for job, results in zip(jobs, in_workers(partial(_worked, work), jobs, workers), strict=True):
        yield from zip(job, results, strict=True)


def starts_as_recorded(family: Family, scene: Scene, clip: Clip) -> bool:
    """Whether the edits leave the ego and every actor of the first frame as the log's images show them."""

    def poses(own: Scene) -> dict[str, torch.Tensor]:
        present = {actor.id: actor.world_from_box[start] for actor in own.actors if actor.present[start]}
        return present | {EGO: own.world_from_ego[start]}

    start = int(family[0].scenario.start)
    before, after = poses(scene), poses(_edited(family, scene, clip))
    return before.keys() == after.keys() and all((before[key] - after[key]).abs().max() < UNMOVED for key in before)


def _worked(work: Callable[[Family, Scene], Result], job: list[Family]) -> list[Result]:
    scene = open_for_layout(job[0][0].scenario.scene)
    return [work(family, scene) for family in job]


def _taken(take: Callable[[Family, Staging], Result], clip: Clip, family: Family, scene: Scene) -> Result:
    scenario = family[0].scenario
    return take(family, Staging.of(_edited(family, scene, clip), clip, int(scenario.start), scenario.cameras))


def _edited(family: Family, scene: Scene, clip: Clip) -> Scene:
    scenario = family[0].scenario
    return apply_edits(scene, Shot.of(scene, clip, int(scenario.start), scenario.cameras[0]), scenario.edits)


def _observed(actor: Actor) -> Actor:
    """Edits and labels pass over an actor without coloured points, which a layout draws as well as any other."""
    points = actor.points if len(actor.points) else Points.black(torch.zeros(1, 3))
    return replace(actor, points=replace(points, rgb=torch.full_like(points.rgb, GREY)))
