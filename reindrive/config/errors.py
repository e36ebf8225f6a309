"""Mistakes that the user can fix. The command line prints them without a traceback and exits 2."""

import difflib
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from reindrive.config.offline import offline_if_unreachable


class UserError(Exception):
    """The message names the file, the place and the fix."""


def unknown(kind: str, word: str, choices: Iterable[str]) -> str:
    """A message for a word that is not one of `choices`, with the nearest one."""
    choices = list(choices)
    nearest = difflib.get_close_matches(word, choices, n=1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    listed = ", ".join(choices[:30]) + (", ..." if len(choices) > 30 else "")
    return f"unknown {kind} '{word}'.{hint} Choose from: {listed}."


def require_at_least(minimum: float, **settings: float) -> None:
    for name, value in settings.items():
        if not value >= minimum:
            raise UserError(f"{name} is {value}; set it to {minimum} or more.")


def require_positive(**settings: float) -> None:
    for name, value in settings.items():
        if not value > 0:
            raise UserError(f"{name} is {value}, with which nothing would train; set it above 0.")


class Problems:
    """Gathers user errors, so that one run reports all of them."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    @contextmanager
    def at(self, place: str = "") -> Iterator[None]:
        try:
            yield
        except UserError as error:
            self.messages.append(f"{place}: {error}" if place else str(error))

    def raise_any(self) -> None:
        if self.messages:
            raise UserError("\n".join(dict.fromkeys(self.messages)))


@contextmanager
def reading(what: object, fix: str, *also: type[Exception]) -> Iterator[None]:
    """Turn a failure to read or parse a user's file into a message that names it."""
    failures: tuple[type[Exception], ...] = (OSError, ValueError, KeyError, IndexError, *also)
    try:
        yield
    except failures as error:
        reason = f"no entry {error}" if isinstance(error, KeyError) else getattr(error, "strerror", None) or str(error)
        brief = textwrap.shorten(reason, 200, placeholder=" ...").removesuffix(".")
        raise UserError(f"cannot read {what}: {brief}. {fix}") from error


@contextmanager
def loading_model(name: str, *also: type[Exception]) -> Iterator[None]:
    """Load from the cache if the hub is out of reach, and explain a model that is gated, misspelt or incomplete."""
    from safetensors import SafetensorError

    fix = (
        "Check the name and your connection. If the model is gated, accept its terms on huggingface.co and run "
        "`hf auth login`. Without a network, run `hf download` for it elsewhere and copy the HF_HOME folder here."
    )
    with reading(f"model '{name}'", fix, SafetensorError, *also), offline_if_unreachable(name):
        yield
