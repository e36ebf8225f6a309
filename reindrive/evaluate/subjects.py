"""The two kinds of model that `evaluate` measures. Each turns a job into videos, and the rest is shared."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from reindrive.data_builders.cases import Case, plan_cases, stream_cases
from reindrive.data_builders.surround_cases import Family, Staging, stream_families
from reindrive.evaluate.config import EvaluateConfig
from reindrive.evaluate.meter import Meter
from reindrive.evaluate.names import METRICS, SURROUND_METRICS, Metric
from reindrive.evaluate.protocols import EGO_FRAMES, survey
from reindrive.generate.model import ChosenModel
from reindrive.generate.sampling import Sampler
from reindrive.generate.surround import ChosenSurround, Setup, draw
from reindrive.generators.surround.card import refuse_surround
from reindrive.generators.wan import find_model, require_conditions
from reindrive.logs.synthetic import true_video
from reindrive.metrics.agreement import Places, disagreement
from reindrive.render import Condition
from reindrive.render.layout import layout_picture

Readings = dict[str, float | str]
Protocols = dict[str, tuple[list[Family], list[str]]]
"""Each protocol's jobs, and why a scenario has no part in it."""


@dataclass(frozen=True, eq=False)
class Trial:
    """One draw of one job: for each model, a video of each case."""

    draw: int
    cases: list[Case]
    videos: dict[str, list[Tensor]]
    together: dict[str, Readings] = field(default_factory=dict)
    """For each model, what is measured of all its videos at once."""


class WanSubject:
    metrics: tuple[Metric, ...] = METRICS

    def __init__(self, config: EvaluateConfig) -> None:
        config.refuse_surround_options()
        refuse_surround(config.baseline)
        self.config, chosen = config, ChosenModel.of(config)
        self.models = {"Model": chosen}
        if config.baseline or chosen.adapter:
            source = find_model(config.baseline or chosen.source)
            self.models["Baseline"] = replace(chosen, source=source, adapter=None)
        for model in self.models.values():
            require_conditions(model.source, config.reconstruction)
        self.cases = config.at_size(chosen.clip)
        self.details = {"adapter": chosen.adapter and str(chosen.adapter), "completion": config.completion}
        self.details |= {"reconstruction": config.reconstruction, "depth": config.reconstruction and config.depth}

    def plan(self) -> list[Family]:
        return [[plan] for plan in plan_cases(self.cases)]

    def prepare(self, jobs: list[Family], meter: Meter) -> Protocols:
        found = survey([plan for (plan,) in jobs], self.cases, meter.add_recording)
        self.samplers = {n: Sampler(m.load(self.config), m.clip.frames, m.solver_steps) for n, m in self.models.items()}
        names = map(str.lower, self.config.protocols)
        return {name: ([[plan] for plan in found.plans[name]], found.left_out[name]) for name in names}

    def trials(self, protocol: str, jobs: Sequence[Family], meter: Meter) -> Iterator[Trial]:
        for _, whole in stream_cases(self.cases, [plan for (plan,) in jobs], with_truth=True):
            case = _first_frames(whole, EGO_FRAMES) if protocol == "ego_shift" else whole
            frames = case.condition.control.shape[1]
            for number in range(self.config.samples):
                keys = ("evaluation", case.scenario.name, number)
                videos = {
                    name: [sampler(whole.condition, *keys)[0][:frames]] for name, sampler in self.samplers.items()
                }
                yield Trial(number, [case], videos)


def _first_frames(case: Case, count: int) -> Case:
    labels = case.labels and replace(case.labels, world_from_camera=case.labels.world_from_camera[:count])
    truth = None if case.truth is None else case.truth[:count]
    return replace(
        case, condition=case.condition.window(0, count, case.condition.reference), truth=truth, labels=labels
    )


@dataclass(frozen=True, eq=False)
class _Sitting:
    setup: Setup
    cases: list[Case]
    recorded: Tensor
    """[T, V, H, W, 3]."""
    pairs: dict[str, Tensor]
    """Pixels that show one place, by the metric that compares them."""


class SurroundSubject:
    """Only the scenarios as written: the other protocols are about one camera that leaves a recorded image behind."""

    metrics = (*SURROUND_METRICS, *METRICS)

    def __init__(self, config: EvaluateConfig) -> None:
        config.refuse(["completion", "reconstruction", "depth"], "Wan-VACE")
        if tuple(map(str.lower, config.protocols)) != ("scenarios",):
            config.refuse(["protocols"], "Wan-VACE")
        self.config, chosen = config, ChosenSurround.of(config)
        self.models = {"Model": chosen}
        if config.baseline:
            self.models["Baseline"] = replace(ChosenSurround.of(config, config.baseline), clip=chosen.clip)
        sampling = {"guidance": chosen.guidance, "first_frame": config.first_frame, "without": chosen.card.without}
        self.details = dict.fromkeys(["adapter", "completion", "reconstruction", "depth"]) | sampling

    def plan(self) -> list[Family]:
        """Each model checks the scenarios for itself, and they give the same jobs."""
        return [model.plan(self.config.at_size(model.clip)) for model in self.models.values()].pop()

    def prepare(self, jobs: list[Family], meter: Meter) -> Protocols:
        self.samplers = {name: model.load(self.config) for name, model in self.models.items()}
        return {"scenarios": (jobs, [])}

    def trials(self, protocol: str, jobs: Sequence[Family], meter: Meter) -> Iterator[Trial]:
        for family, sitting in stream_families(jobs, self.models["Model"].clip, self.config.workers, self._sitting):
            for view, case in enumerate(sitting.cases):
                meter.add_recording(case.scenario, sitting.recorded[:, view])
            floor = {} if family[0].scenario.edits else _agreement(sitting.recorded, sitting.pairs, "recorded_")
            floor = {f"recorded_{key}": "an edited scenario has no recording" for key in sitting.pairs} | floor
            for number in range(self.config.samples):
                keys = ("evaluation", family[0].family, number)
                videos = {name: draw(sampler, sitting.setup, keys) for name, sampler in self.samplers.items()}
                together = {
                    name: _agreement(own.transpose(0, 1), sitting.pairs) | floor for name, own in videos.items()
                }
                yield Trial(number, sitting.cases, {name: list(own) for name, own in videos.items()}, together)

    def _sitting(self, family: Family, staging: Staging) -> _Sitting:
        scene, setup, recorded = staging.scene, self.models["Model"].setup(family, staging), staging.recorded()
        ids, vehicles = tuple(a.id for a in scene.actors), torch.tensor([a.is_vehicle for a in scene.actors]).bool()
        cases = []
        for view, (plan, labels) in enumerate(zip(family, setup.labels, strict=True)):
            shown, boxes = layout_picture(setup.layout.planes[:, view]), labels.visible_boxes
            condition = Condition(shown[None], recorded[:1, view], setup.prompt, boxes[None], ids, vehicles)
            # The true video has the scene's own weather, which another prompt does not ask for.
            truth = true_video(scene, labels.shot) if setup.prompt == scene.caption else None
            cases.append(Case(plan.scenario, plan.place, condition, scene.fps, truth, labels))
        places = Places(scene, staging.shots, staging.renderings)
        pairs = {"view_disagreement": places.across_views(), "flicker": places.across_frames()}
        return _Sitting(setup, cases, recorded, pairs)


def _agreement(videos: Tensor, pairs: dict[str, Tensor], prefix: str = "") -> Readings:
    reason = "it needs LiDAR points that two pictures share"
    return {prefix + key: disagreement(videos, own) if len(own) else reason for key, own in pairs.items()}
