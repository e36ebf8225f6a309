"""What a run leaves for its user: adapters, `summary.json`, videos and `report.html`."""

import json
import shutil
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torchvision.utils import make_grid

from reindrive.config.console import say
from reindrive.config.errors import UserError
from reindrive.config.files import staged, write_text
from reindrive.data_builders.cases import Case
from reindrive.media import write_video
from reindrive.report.page import Comparison, write_report
from reindrive.reward.pairwise import JUDGE
from reindrive.rl.evaluation import Evaluation
from reindrive.rl.inputs import Inputs
from reindrive.rl.policy import Policy
from reindrive.training import Run


class Collapse(UserError):
    """The guards stopped the run."""


def record_evaluation(inputs: Inputs, policy: Policy, evaluation: Evaluation) -> dict[str, Any]:
    """Evaluate the current weights and bring every output up to date, so a stopped run has its results."""
    run = inputs.run
    config, videos = evaluation.config, evaluation.sample() if run.step else evaluation.before
    scores, signals = evaluation.measure(videos), evaluation.signals(videos)
    run.log({f"eval/{name}": value for name, value in (scores | signals).items()})
    say(f"Step {run.step}: " + ", ".join(f"{name.replace('_', ' ')} {value:.4f}" for name, value in scores.items()))
    run.notes.setdefault("before", scores)
    judged = scores["win_probability"] if set(config.reward.terms) == {JUDGE} and not config.shuffle_rewards else None
    collapse = config.guards.collapse(signals, judged)
    export_latest(run, policy)
    if not run.step or (not collapse and scores["win_probability"] > run.notes["best"]["win_probability"]):
        run.notes["best"] = {"step": run.step, **scores}
        run.ranks.on_main(partial(policy.export, run.folder / "best"))
    collapse = collapse or config.guards.starvation(run.history)
    summary = {
        "steps": run.step,
        "seconds": run.seconds,
        "model": inputs.model,
        "evaluated": len(inputs.held_out or inputs.training),
        "evaluated_on": "held-out scenarios" if inputs.held_out else "training scenarios",
        "tied_groups": run.notes.get("tied_groups", 0),
        "skipped_steps": run.notes.get("skipped_steps", 0),
        "collapse": collapse,
        "before": run.notes["before"],
        "after": scores,
        "best": run.notes["best"],
    }
    run.notes["summary"] = summary
    comparisons = list(map(_comparison, evaluation.cases, evaluation.before, videos))
    run.ranks.on_main(partial(write_text, run.folder / "summary.json", json.dumps(summary, indent=1)))
    run.ranks.on_main(partial(write_report, run.folder / "report.html", summary, run.history, comparisons))
    if collapse and config.guards.stop:
        run.ranks.on_main(partial(_fall_back_to_best, run.folder))
        raise Collapse(
            f"the run collapsed at step {run.step}: {collapse}. {run.folder / 'adapter'} and best/ hold the best "
            f"adapter, of step {run.notes['best']['step']}. See report.html, and try a lower learning_rate "
            "in another --output."
        )
    if collapse:
        say(f"The run has collapsed: {collapse}.")
    return summary


def export_latest(run: Run, policy: Policy) -> None:
    run.ranks.on_main(partial(policy.export, run.folder / "adapter"))


def _fall_back_to_best(folder: Path) -> None:
    """`generate --adapter` reads adapter/, which must not be the collapsed one."""
    with staged(folder / "adapter") as new:
        shutil.copytree(folder / "best", new)


def save_first_group(inputs: Inputs, videos: Tensor, index: int) -> None:
    """If the unguided rollouts are junk, RL cannot work, and this shows it within a step."""
    grids = [make_grid(frames.permute(0, 3, 1, 2), nrow=4).permute(1, 2, 0) for frames in videos.unbind(1)]
    write_video(inputs.run.folder / "first_group.mp4", torch.stack(grids), inputs.training[index].fps)


def _comparison(case: Case, before: Tensor, after: Tensor) -> Comparison:
    columns = {"Condition": case.condition.control[0], "Before": before[0], "After": after[0]}
    return Comparison(case.scenario.name, columns | ({} if case.truth is None else {"Truth": case.truth}), case.fps)
