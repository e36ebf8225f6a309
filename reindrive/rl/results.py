"""What a run leaves for its user: adapters, `summary.json`, videos and `report.html`."""

import json
from typing import Any

import torch
from torch import Tensor
from torchvision.utils import make_grid

from reindrive.config.console import say
from reindrive.config.files import write_text
from reindrive.data_builders.cases import Case
from reindrive.media import write_video
from reindrive.report.page import Comparison, write_report
from reindrive.rl.evaluation import Evaluation
from reindrive.rl.inputs import Inputs
from reindrive.rl.policy import Policy


def record_evaluation(inputs: Inputs, policy: Policy, evaluation: Evaluation) -> dict[str, Any]:
    """Evaluate the current weights and bring every output up to date, so a stopped run has its results."""
    run = inputs.run
    videos = evaluation.sample() if run.step else evaluation.before
    scores = evaluation.measure(videos)
    run.log({f"eval/{name}": value for name, value in scores.items()})
    say(f"Step {run.step}: " + ", ".join(f"{name.replace('_', ' ')} {value:.4f}" for name, value in scores.items()))
    run.notes.setdefault("before", scores)
    policy.export(run.folder / "adapter")
    if "best" not in run.notes or scores["win_probability"] > run.notes["best"]["win_probability"]:
        run.notes["best"] = {"step": run.step, **scores}
        policy.export(run.folder / "best")
    summary = {
        "steps": run.step,
        "seconds": run.seconds,
        "model": inputs.model,
        "evaluated_on": "held-out scenarios" if inputs.held_out else "training scenarios",
        "tied_groups": run.notes.get("tied_groups", 0),
        "before": run.notes["before"],
        "after": scores,
        "best": run.notes["best"],
    }
    run.notes["summary"] = summary
    write_text(run.folder / "summary.json", json.dumps(summary, indent=1))
    comparisons = list(map(_comparison, evaluation.cases, evaluation.before, videos))
    write_report(run.folder / "report.html", summary, run.history, comparisons)
    return summary


def save_first_group(inputs: Inputs, videos: Tensor, fps: float) -> None:
    """If the unguided rollouts are junk, RL cannot work, and this shows it within a step."""
    grids = [make_grid(frames.permute(0, 3, 1, 2), nrow=4).permute(1, 2, 0) for frames in videos.unbind(1)]
    write_video(inputs.run.folder / "first_group.mp4", torch.stack(grids), fps)


def _comparison(case: Case, before: Tensor, after: Tensor) -> Comparison:
    columns = {"Condition": case.condition.control[0], "Before": before[0], "After": after[0]}
    return Comparison(case.scenario.name, columns | ({} if case.truth is None else {"Truth": case.truth}), case.fps)
