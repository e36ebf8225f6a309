"""The libraries are a million objects that live as long as the process. Searching them for garbage takes seconds."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache


@contextmanager
def importing() -> Iterator[None]:
    """Pause the collector around large imports."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def exit_quickly() -> None:
    """Spare the collection at exit."""
    atexit.register(gc.freeze)
