"""`reindrive sft`."""

from dataclasses import dataclass, fields
from typing import Any

from reindrive.config.console import say
from reindrive.config.errors import Problems, UserError
from reindrive.sft.surround import SurroundConfig, SurroundTask
from reindrive.sft.task import Task, TaskConfig
from reindrive.sft.wan import WanConfig, WanTask
from reindrive.training import Run, fit


@dataclass(frozen=True, kw_only=True)
class SftConfig(SurroundConfig, WanConfig):
    """Train a model to draw the recorded video: Wan-VACE from pseudo-images, or a surround-view model from layouts.

    The result is OUTPUT/model.
    """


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
        task = _task(config)
    with problems.at():
        run = Run(config, task.digests if task else {})
        if task:
            task.require_space(run)
    problems.raise_any()
    assert task is not None
    return run, task


def _task(config: SftConfig) -> Task:
    """An option of the other kind of model is refused, since it would do nothing."""
    other, shared = WanConfig if config.is_surround else SurroundConfig, {column.name for column in fields(TaskConfig)}
    for column in fields(other):
        if column.name not in shared and getattr(config, column.name) != column.default:
            fix = "remove it" if config.is_surround else "give --surround.method, or remove it"
            kind = "Wan-VACE" if config.is_surround else "surround-view models"
            raise UserError(f"{column.name} is an option of {kind}; {fix}.")
    return SurroundTask(config) if config.is_surround else WanTask(config)
