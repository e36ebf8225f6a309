"""`reindrive sft`."""

from dataclasses import dataclass
from typing import Any

from reindrive.config.console import say
from reindrive.config.errors import Problems
from reindrive.sft.task import Task
from reindrive.sft.wan import WanConfig, WanTask, flow_matching_loss
from reindrive.training import Run, fit

__all__ = ["SftConfig", "flow_matching_loss", "train"]


@dataclass(frozen=True, kw_only=True)
class SftConfig(WanConfig):
    """Fine-tune a model to turn pseudo-images into the recorded video. The result is OUTPUT/model."""


def train(config: SftConfig) -> dict[str, Any]:
    """Return `model`, the folder of the fine-tuned model, and `steps`."""
    run, task = _preflight(config)
    with run:
        lesson = task.load(run)
        run.start(lesson.network, zero_stage=config.zero_stage)
        fit(run, config, lesson.examples, lesson.loss, "Fine-tuning")
        with run.back_end.whole_weights():
            run.ranks.on_main(lesson.export)
    say(f"Wrote {run.folder / 'model'}")
    return {"model": str(run.folder / "model"), "steps": run.step}


def _preflight(config: SftConfig) -> tuple[Run, Task]:
    problems, task = Problems(), None
    with problems.at():
        task = WanTask(config)
    with problems.at():
        run = Run(config, task.digests if task else {})
        if task:
            task.require_space(run)
    problems.raise_any()
    assert task is not None
    return run, task
