"""`reindrive evaluate`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from rich.console import Console
from rich.table import Table

from reindrive.config.console import progress, say
from reindrive.config.errors import UserError
from reindrive.config.files import make_folder, write_text
from reindrive.config.ranks import Ranks, join_ranks
from reindrive.evaluate.config import EvaluateConfig
from reindrive.evaluate.meter import Meter, Tally
from reindrive.evaluate.protocols import PROTOCOLS
from reindrive.evaluate.subjects import SurroundSubject, Trial, WanSubject
from reindrive.generate.model import default_judge, require_reward
from reindrive.metrics.networks import find_networks
from reindrive.report.page import Comparison, write_page
from reindrive.reward.judge import Judge
from reindrive.reward.pairwise import PairwiseReward, RewardConfig

FORMAT_VERSION = 1
RESULTS, REPORT = "evaluation.json", "report.html"
SHOWN_PER_PROTOCOL = 6


@torch.no_grad()
def evaluate(config: EvaluateConfig) -> dict[str, Any]:
    """Return what `evaluation.json` holds: under `protocols`, each one's `metrics` and the scores of its `videos`."""
    ranks, subject = join_ranks(config.torch_device), (SurroundSubject if config.is_surround else WanSubject)(config)
    folder, loaders = Path(config.output).expanduser(), find_networks(config.networks)
    chosen, baseline = subject.models["Model"], subject.models.get("Baseline")
    judge = config.judge or default_judge(chosen.clip)
    rewarding = RewardConfig(units=config.units, min_size_px=config.min_size_px)
    if baseline or config.judge:
        require_reward(judge, config.units)
    if (folder / REPORT).exists() and not (folder / RESULTS).exists():
        raise UserError(f"{folder} holds another {REPORT}, which this one would replace; choose another --output.")
    jobs = ranks.on_main(subject.plan)
    held_out = [job for job in jobs if job[0].scenario.held_out]
    make_folder(folder)

    networks = {role: load(config.torch_device) for role, load in loaders.items()}
    reward = PairwiseReward(Judge.load(judge), rewarding, config) if baseline else None
    meter = Meter(networks, reward, config.torch_device, config.min_size_px, config.detected_frames, subject.metrics)
    protocols, comparisons = {}, []
    for name, (own, left_out) in subject.prepare(held_out or jobs, meter).items():
        mine = ranks.share(own)
        trials = progress(subject.trials(name, mine, meter), f"Evaluating {name}", len(mine) * config.samples)
        measured, shown = _run_protocol(name, trials, list(subject.models), meter, ranks)
        protocols[name] = {"description": PROTOCOLS[name], "left_out": left_out, **measured}
        comparisons += shown

    result = {
        "format_version": FORMAT_VERSION,
        "report": str(folder / REPORT),
        "model": chosen.source,
        "baseline": baseline and baseline.source,
        "judge": judge,
        "scenarios": config.scenarios,
        "held_out": bool(held_out),
        **subject.details,
        "clip": asdict(chosen.clip),
        "solver_steps": chosen.solver_steps,
        "detected_frames": min(config.detected_frames, chosen.clip.frames),
        "protocols": protocols,
    }
    ranks.on_main(lambda: write_text(folder / RESULTS, json.dumps(result, indent=1)))
    ranks.on_main(lambda: write_page(folder / REPORT, "evaluation.html", result=result, comparisons=comparisons))
    say(f"Wrote {folder / REPORT}")
    return result


def _run_protocol(
    name: str, trials: Iterator[Trial], models: list[str], meter: Meter, ranks: Ranks
) -> tuple[dict[str, Any], list[Comparison]]:
    """What is measured of a scenario's cameras together stands with the first."""
    tallies = {model: Tally() for model in models}
    rows: list[dict[str, Any]] = []
    shown: list[Comparison] = []
    for trial in trials:
        for view, case in enumerate(trial.cases):
            videos, more = {model: trial.videos[model][view] for model in models}, {} if view else trial.together
            scores = {
                m: meter.measure(tallies[m], videos[m], videos.get("Baseline"), case, more.get(m)) for m in models
            }
            row = {"scenario": case.scenario.name, "sample": trial.draw, "scores": scores["Model"]}
            rows.append(row | {"baseline_scores": scores.get("Baseline")})
        if not trial.draw and len(shown) < SHOWN_PER_PROTOCOL:
            shown.append(_comparison(name, trial))
    rows, tallies = ranks.joined(rows), {model: Tally.join(ranks.gather(tally)) for model, tally in tallies.items()}
    metrics = meter.summarise(tallies["Model"], tallies.get("Baseline")) if rows else {}
    return {"metrics": metrics, "videos": rows}, shown


def _comparison(protocol: str, trial: Trial) -> Comparison:
    """Several cameras stand one below the other."""
    first, truths = trial.cases[0], [case.truth for case in trial.cases if case.truth is not None]
    columns = {"Condition": [case.condition.control[0] for case in trial.cases], **dict(reversed(trial.videos.items()))}
    stacked = {heading: torch.cat(own, dim=1) for heading, own in (columns | {"Truth": truths}).items() if own}
    return Comparison(f"{protocol}: {first.scenario.name}", stacked, first.fps)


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
