"""Time a piece of work by phase, with its peak memory."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any
from unittest.mock import patch

import psutil
import torch

from reindrive.config.stopwatch import Stopwatch, now

Probes = dict[str, tuple[Any, str]]
"""A phase's name, and the object and method whose calls it times."""


@dataclass(frozen=True)
class Timing:
    phases: dict[str, float]
    """Seconds."""
    peak_memory_mb: float
    """Allocated on the GPU if it is used, or else resident in this process."""
    notes: dict[str, Any] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        return sum(self.phases.values())

    def scaled(self, timed: int, whole: int, unit: str, once: tuple[str, ...] = ()) -> "Timing":
        """The phases in `once` do not grow with the count."""
        if timed == whole:
            return self
        phases = {name: seconds * (1 if name in once else whole / timed) for name, seconds in self.phases.items()}
        scaled_from = " and ".join(filter(None, [self.notes.get("scaled_from"), f"{timed} of {whole} {unit}"]))
        return replace(self, phases=phases, notes=self.notes | {"scaled_from": scaled_from})

    def only(self, *outer: str) -> "Timing":
        return replace(self, phases={name: s for name, s in self.phases.items() if name.split("/")[0] in outer})


def timed(
    work: Callable[[Stopwatch], object],
    warm_up: Callable[[Stopwatch], object] | None,
    probes: Probes,
    repeats: int = 1,
    on_gpu: bool = False,
) -> Timing:
    """The median of `repeats` runs. Warming up includes any compilation, and no run may compile again."""
    notes, runs = {}, []
    if warm_up:
        began = now()
        warm_up(Stopwatch())
        notes["warm_up_seconds"] = now() - began
    with _peak_memory(on_gpu) as peak, torch.compiler.set_stance("fail_on_recompile" if warm_up else "default"):
        for _ in range(repeats):
            clock = Stopwatch()
            with ExitStack() as patches:
                for name, (owner, method) in probes.items():
                    patches.enter_context(patch.object(owner, method, _probed(getattr(owner, method), clock, name)))
                began = now()
                work(clock)
                runs.append(clock.seconds | {"other": now() - began - sum(clock.seconds.values())})
    return Timing(sorted(runs, key=lambda phases: sum(phases.values()))[repeats // 2], peak[0] / 1e6, notes)


def _probed(method: Callable[..., Any], clock: Stopwatch, name: str) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        with clock(name):
            return method(*arguments, **options)

    return call


@contextmanager
def _peak_memory(on_gpu: bool) -> Iterator[list[int]]:
    process, done = psutil.Process(), threading.Event()
    peak = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.02):
            peak[0] = max(peak[0], process.memory_info().rss)

    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    (watcher := threading.Thread(target=watch)).start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()
    if on_gpu:
        peak[0] = torch.cuda.max_memory_allocated()
