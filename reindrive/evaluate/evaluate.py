"""`reindrive evaluate`."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from rich.console import Console
from rich.table import Table
from torch import Tensor

from reindrive.config.command import several
from reindrive.config.console import progress, say
from reindrive.config.errors import UserError, require_at_least, unknown
from reindrive.config.files import make_folder, write_text
from reindrive.config.ranks import Ranks, join_ranks
from reindrive.data_builders.cases import Case, ScenarioConfig, plan_cases, stream_cases
from reindrive.evaluate.meter import Meter, Tally
from reindrive.evaluate.protocols import EGO_FRAMES, PROTOCOLS, survey
from reindrive.generate.model import ChosenModel, ModelConfig, require_reward
from reindrive.generate.sampling import Sampler
from reindrive.generators.wan import find_model
from reindrive.metrics.networks import NetworkChoices, find_networks
from reindrive.render.units import MIN_SIZE_PX
from reindrive.report.page import Comparison, write_page
from reindrive.reward.judge import Judge
from reindrive.reward.pairwise import PairwiseReward, RewardConfig

FORMAT_VERSION = 1
RESULTS, REPORT = "evaluation.json", "report.html"
SHOWN_PER_PROTOCOL = 6


@dataclass(frozen=True, kw_only=True)
class EvaluateConfig(ModelConfig, ScenarioConfig):
    """Measure a model or adapter, into OUTPUT/report.html and OUTPUT/evaluation.json."""

    scenarios: str = "nano"
    """A scenario file, or the name of a shipped set. If any are held out, only those are used."""
    output: str = "runs/evaluation"
    """The folder for the report. An earlier evaluation there is replaced."""
    protocols: tuple[str, ...] = several(f"Any of {', '.join(PROTOCOLS)}.", tuple(PROTOCOLS))
    baseline: str | None = None
    """The model to compare with, on the same noise; by default an adapter's own model, without the adapter."""
    judge: str | None = None
    """Gives E(c): nano, footage or a folder written by `reindrive judge`; by default footage above 128 rows."""
    units: str = "scene"
    """Where the judge looks: `scene`, or a detector run on the baseline's video."""
    min_size_px: float = MIN_SIZE_PX
    """Vehicles smaller than a square of this side have no E(c) or true error."""
    networks: NetworkChoices = NetworkChoices()
    detected_frames: int = 2
    """How many frames of each video go to networks.detector, which is the slowest on a CPU."""
    samples: int = 1
    """Videos per scenario. Their noise is that of an RL run's own evaluation."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, samples=self.samples, detected_frames=self.detected_frames)
        for name in self.protocols:
            if name.lower() not in PROTOCOLS:
                raise UserError(unknown("protocol", name, PROTOCOLS))


@torch.no_grad()
def evaluate(config: EvaluateConfig) -> dict[str, Any]:
    """Return what `evaluation.json` holds: under `protocols`, each one's `metrics` and the scores of its `videos`."""
    ranks = join_ranks(config.torch_device)
    folder, chosen, loaders = Path(config.output).expanduser(), ChosenModel.of(config), find_networks(config.networks)
    models, judge = _models(chosen, config.baseline), config.judge or chosen.judge
    rewarding = RewardConfig(units=config.units, min_size_px=config.min_size_px)
    if "Baseline" in models or config.judge:
        require_reward(judge, config.units)
    if (folder / REPORT).exists() and not (folder / RESULTS).exists():
        raise UserError(f"{folder} holds another {REPORT}, which this one would replace; choose another --output.")
    cases = config.at_size(chosen.clip)
    plans = ranks.on_main(lambda: plan_cases(cases))
    held_out = [plan for plan in plans if plan.scenario.held_out]
    make_folder(folder)

    networks = {role: load(config.torch_device) for role, load in loaders.items()}
    reward = PairwiseReward(Judge.load(judge), rewarding, config) if "Baseline" in models else None
    meter = Meter(networks, reward, config.torch_device, config.min_size_px, config.detected_frames)
    surveyed = survey(held_out or plans, cases, meter.add_recording)
    samplers = {name: Sampler(m.load(config), m.clip.frames, m.solver_steps) for name, m in models.items()}
    protocols, comparisons = {}, []
    for name in dict.fromkeys(map(str.lower, config.protocols)):
        mine = ranks.share(surveyed.plans[name])
        streamed = (case for _, case in stream_cases(cases, mine, with_truth=True))
        counted = progress(streamed, f"Evaluating {name}", len(mine))
        measured, shown = _run_protocol(name, counted, samplers, meter, config.samples, ranks)
        protocols[name] = {"description": PROTOCOLS[name], "left_out": surveyed.left_out[name], **measured}
        comparisons += shown

    result = {
        "format_version": FORMAT_VERSION,
        "report": str(folder / REPORT),
        "model": chosen.source,
        "adapter": chosen.adapter and str(chosen.adapter),
        "baseline": models["Baseline"].source if "Baseline" in models else None,
        "judge": judge,
        "scenarios": config.scenarios,
        "held_out": bool(held_out),
        "completion": config.completion,
        "clip": asdict(chosen.clip),
        "solver_steps": chosen.solver_steps,
        "detected_frames": min(config.detected_frames, chosen.clip.frames),
        "protocols": protocols,
    }
    ranks.on_main(lambda: write_text(folder / RESULTS, json.dumps(result, indent=1)))
    ranks.on_main(lambda: write_page(folder / REPORT, "evaluation.html", result=result, comparisons=comparisons))
    say(f"Wrote {folder / REPORT}")
    return result


def _models(chosen: ChosenModel, baseline: str | None) -> dict[str, ChosenModel]:
    if not (baseline or chosen.adapter):
        return {"Model": chosen}
    return {"Model": chosen, "Baseline": replace(chosen, source=find_model(baseline or chosen.source), adapter=None)}


def _run_protocol(
    name: str, cases: Iterator[Case], samplers: dict[str, Sampler], meter: Meter, samples: int, ranks: Ranks
) -> tuple[dict[str, Any], list[Comparison]]:
    tallies = {model: Tally() for model in samplers}
    rows: list[dict[str, Any]] = []
    shown: list[Comparison] = []
    for whole in cases:
        case = _first_frames(whole, EGO_FRAMES) if name == "ego_shift" else whole
        frames = case.condition.control.shape[1]
        for draw in range(samples):
            keys = ("evaluation", case.scenario.name, draw)
            videos = {model: sampler(whole.condition, *keys)[0][:frames] for model, sampler in samplers.items()}
            scores = {m: meter.measure(tallies[m], video, videos.get("Baseline"), case) for m, video in videos.items()}
            row = {"scenario": case.scenario.name, "sample": draw, "scores": scores["Model"]}
            rows.append(row | {"baseline_scores": scores.get("Baseline")})
            if not draw and len(shown) < SHOWN_PER_PROTOCOL:
                shown.append(_comparison(name, case, videos))
    rows, tallies = ranks.joined(rows), {model: Tally.join(ranks.gather(tally)) for model, tally in tallies.items()}
    metrics = meter.summarise(tallies["Model"], tallies.get("Baseline")) if rows else {}
    return {"metrics": metrics, "videos": rows}, shown


def _first_frames(case: Case, count: int) -> Case:
    labels = case.labels and replace(case.labels, world_from_camera=case.labels.world_from_camera[:count])
    truth = None if case.truth is None else case.truth[:count]
    return replace(
        case, condition=case.condition.window(0, count, case.condition.reference), truth=truth, labels=labels
    )


def _comparison(protocol: str, case: Case, videos: dict[str, Tensor]) -> Comparison:
    columns = {"Condition": case.condition.control[0], **dict(reversed(videos.items()))}
    truth = {} if case.truth is None else {"Truth": case.truth}
    return Comparison(f"{protocol}: {case.scenario.name}", columns | truth, case.fps)


def show(result: dict[str, Any]) -> None:
    console, columns = Console(markup=False, highlight=False, emoji=False), ["baseline"] * bool(result["baseline"])
    for name, protocol in result["protocols"].items():
        title = f"{name}: {len(protocol['videos'])} videos"
        table = Table("metric", *columns, "value", "note", title=title, caption="\n".join(protocol["left_out"]))
        for metric in protocol["metrics"].values():
            numbers = ("-" if metric[column] is None else f"{metric[column]:.4g}" for column in (*columns, "value"))
            substitute = metric["substitute_for"] and f"{metric['network']}; not {metric['substitute_for']}"
            partly = "" if metric["value"] is None else f"of {metric['videos']} videos, as "
            reason = metric["reason"] and partly + metric["reason"]
            table.add_row(metric["title"], *numbers, "; ".join(filter(None, (substitute, reason))))
        console.print(table)
