"""Wall time by phase."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import torch


def now() -> float:
    """The time once the GPU has finished what it was given."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


class Stopwatch:
    """A phase within another is named `outer/inner`, and its time is not the outer one's, so that all add up."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._within: list[str] = []

    @contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        self._within.append(phase)
        began = now()
        try:
            yield
        finally:
            spent = now() - began
            self.seconds["/".join(self._within)] += spent
            self._within.pop()
            if self._within:
                self.seconds["/".join(self._within)] -= spent
