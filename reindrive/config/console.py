"""Progress and messages. They go to stderr, which leaves stdout to results."""

import os
import time
from collections.abc import Iterable, Iterator, Sized
from datetime import timedelta
from typing import TypeVar

from rich import progress as bars
from rich.console import Console

T = TypeVar("T")
IS_MAIN = os.environ.get("RANK", "0") == "0"
"""Of a job's ranks, one speaks for all."""
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True, quiet=not IS_MAIN)
LOG_EVERY_S = 30


def say(message: str) -> None:
    console.print(message)


def progress(items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Iterate with the time left: a bar on a terminal, and an occasional line in a log file."""
    total = len(items) if isinstance(items, Sized) else total
    if console.is_terminal:
        columns = (bars.TextColumn(label), bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeRemainingColumn())
        # The default 30 s window gives no estimate when one step takes minutes.
        with bars.Progress(*columns, console=console, transient=True, speed_estimate_period=7200) as bar:
            yield from bar.track(items, total=total)
        return
    began = reported = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if total and time.monotonic() - reported > LOG_EVERY_S:
            reported = time.monotonic()
            say(f"{label} {done}/{total}, {timedelta(seconds=round((reported - began) / done * (total - done)))} left")
