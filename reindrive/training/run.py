"""One training run: its folder, optimiser step, logs, checkpoints and resume, on any number of ranks."""

import math
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from reindrive.config.console import progress, say
from reindrive.config.errors import UserError
from reindrive.config.files import SCRATCH, WriteError, locked, require_space, writing
from reindrive.config.ranks import join_ranks
from reindrive.training.checkpoint import checkpoints_in, load_checkpoint, newest_intact, save_checkpoint, step_of
from reindrive.training.config import RunConfig
from reindrive.training.replicated import Replicated, State
from reindrive.training.settings import check_folder, record_settings
from reindrive.training.stopping import stop_for, stop_requests
from reindrive.training.zero import Zero

Pass = Callable[[], Tensor]
"""One forward pass. It returns its share of the step's loss."""
MAX_SKIPPED_IN_A_ROW = 3


class Run:
    """Build it first, to check the folder; enter it; `start` it once the weights exist; then loop over `steps`.

    `inputs` names digests of the data, so that a run is not resumed on other data under the same file name.
    Every rank makes the same calls in the same order. Only the main rank writes.
    """

    def __init__(self, config: RunConfig, inputs: dict[str, str] | None = None) -> None:
        self.config, self.folder, self.inputs = config, Path(config.output).expanduser(), inputs or {}
        self.ranks = join_ranks(config.torch_device)
        self.step = 0
        """The number of steps made."""
        self.history: dict[str, list[tuple[int, float]]] = {}
        self.notes: dict[str, Any] = {}
        """JSON values that a trainer needs back when it resumes."""
        self._began, self._open, self._board = time.monotonic(), ExitStack(), None
        self._checkpoints = self.folder / "checkpoints"
        config.require_back_end(self.ranks)
        self.ranks.on_main(self._check_folder)

    def __enter__(self) -> Self:
        """Lock the folder and write `config.yaml`, after which the folder belongs to these settings."""
        with ExitStack() as undo:
            undo.push(self._open)
            self.ranks.on_main(self._claim_folder)
            undo.pop_all()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        with writing(self.folder):
            self._open.close()
        if isinstance(error, WriteError):
            saved = max(map(step_of, checkpoints_in(self._checkpoints)), default=0)
            raise UserError(f"{error} The same command then resumes from step {saved}.") from error

    @property
    def seconds(self) -> float:
        """Wall time, with that of the runs that this one resumes."""
        return time.monotonic() - self._began

    def require_space(self, checkpoint_bytes: int, other_bytes: int = 0) -> None:
        """Refuse a disk that cannot hold the checkpoints that are kept, one being written, and the other outputs."""
        config = self.config
        most = min(math.ceil(config.steps / config.checkpoint_every), config.keep_checkpoints + 1)
        needed = max(most - len(checkpoints_in(self._checkpoints)), 1) * checkpoint_bytes + other_bytes
        self.ranks.on_main(lambda: require_space(self.folder, needed, "the run's checkpoints and other outputs"))

    def start(self, model: nn.Module, also_saved: dict[str, Tensor] | None = None, zero_stage: int = 2) -> None:
        """Train those parameters of `model` that require a gradient, from the newest checkpoint if there is one."""
        config, self._also_saved = self.config, also_saved or {}
        trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        newest = self.ranks.on_main(lambda: newest_intact(self._checkpoints, config.checkpoint_every))
        # Weights go in first, since DeepSpeed keeps its own copy from then on.
        state = self._resume(newest, {**trained, **self._also_saved}) if newest else {}
        shared = (trained, config.build_optimizer(list(trained.values())), config.max_grad_norm, self.ranks)
        self.back_end = Zero(model, *shared, zero_stage) if config.distributed == "deepspeed" else Replicated(*shared)
        self.back_end.restore_optimizer(state)
        self.ranks.on_main(self._open_board)

    def steps(self, label: str, on_checkpoint: Callable[[], None] = lambda: None) -> Iterator[int]:
        """The remaining steps, counted from 1. Each is checkpointed, when due, after the loop's body has run."""
        with stop_requests() as received:
            for self.step in progress(range(self.step + 1, self.config.steps + 1), label):  # noqa: B020
                yield self.step
                signals = self.ranks.joined(received)
                if signals or self.step % self.config.checkpoint_every == 0 or self.step == self.config.steps:
                    self._save()
                    on_checkpoint()
                if signals:
                    say(f"Saved step {self.step}. The same command resumes from it.")
                    raise stop_for(signals[0])

    def update(self, passes: Sequence[Pass], filler: Pass) -> None:
        """One optimiser step on the sum of all ranks' `passes`, each backpropagated before the next is made.

        Where ranks must keep in step, one with fewer passes makes up the number with `filler`, at no weight.
        """
        most = max(self.ranks.gather(len(passes)))
        if not most:
            return
        total: Any = 0.0
        for make in passes:
            loss = make()
            self.back_end.backward(loss)
            total += loss.detach()
        for _ in range((most - len(passes)) * self.back_end.in_lockstep):
            self.back_end.backward(0 * filler())
        # A loss can be infinite and its gradient finite. Poisoning the gradient then has the back end drop the step.
        if not math.isfinite(total := sum(self.ranks.gather(float(total)))):
            self.back_end.backward(math.nan * filler())
        norm = self.back_end.step(self.config.learning_rate_at(self.step))
        if math.isfinite(norm):
            self.notes.pop("skipped_in_a_row", None)
            self.log({"train/loss": total, "train/grad_norm": norm})
        else:
            self._skipped()

    def log(self, scalars: dict[str, float]) -> None:
        for name, value in scalars.items():
            self.history.setdefault(name, []).append((self.step, value))
            if self._board:
                with writing(self.folder / "tensorboard"):
                    self._board.add_scalar(name, value, self.step)

    def _skipped(self) -> None:
        for count in ("skipped_steps", "skipped_in_a_row"):
            self.notes[count] = self.notes.get(count, 0) + 1
        say(f"Step {self.step} is skipped: its loss or gradient is not finite. The weights are unchanged.")
        if self.notes["skipped_in_a_row"] >= min(MAX_SKIPPED_IN_A_ROW, self.config.steps):
            raise UserError(
                f"the loss or gradient was not finite in {self.notes['skipped_in_a_row']} steps in a row, up to step "
                f"{self.step}; train again in another --output, at a lower learning_rate or with --precision fp32."
            )

    def _check_folder(self) -> None:
        check_folder(self.folder, self.config, self.inputs)
        if (done := max(map(step_of, checkpoints_in(self._checkpoints)), default=0)) > self.config.steps:
            raise UserError(f"{self.folder} is already at step {done}; use --steps {done} or another --output.")

    def _claim_folder(self) -> None:
        self._open.enter_context(locked(self.folder))
        self._check_folder()  # another run may have come and gone since the first check
        for left_by_a_kill in list(self.folder.rglob(f"{SCRATCH}*")):
            shutil.rmtree(left_by_a_kill, ignore_errors=True)
        record_settings(self.folder, self.config, self.inputs)

    def _open_board(self) -> None:
        from torch.utils.tensorboard import SummaryWriter

        with writing(folder := self.folder / "tensorboard"):
            board = SummaryWriter(str(folder), purge_step=self.step + 1 if self.step else 0)
        self._board = self._open.enter_context(board)

    @torch.no_grad()
    def _resume(self, checkpoint: Path, weights: dict[str, Tensor]) -> State:
        saved, state = load_checkpoint(checkpoint)
        for name, weight in weights.items():
            weight.copy_(state[f"weights/{name}"])
        self.step, self.history, self.notes = saved["step"], saved["history"], saved["notes"]
        self._began -= saved["seconds"]
        say(f"Resuming {self.folder} at step {self.step}.")
        return state

    def _save(self) -> None:
        saved = {"step": self.step, "seconds": self.seconds, "history": self.history, "notes": self.notes}
        state = self.back_end.state() | {f"weights/{name}": value for name, value in self._also_saved.items()}
        self.ranks.on_main(lambda: save_checkpoint(self._checkpoints, saved, state, self.config.keep_checkpoints))
