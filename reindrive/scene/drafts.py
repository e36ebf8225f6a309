"""Settings as a scenario file gives them, with ranges still in them, and seeded draws from those."""

from dataclasses import MISSING, dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any, get_args, get_origin

import yaml

from reindrive.config import nodes
from reindrive.config.errors import UserError
from reindrive.config.seeds import seed_for
from reindrive.scene.edits import EDITS, Edit

MAX_NUMBER = 1e6
"""Poses are float32, so anything larger is a slip."""
MAX_ITEMS = 200
"""Of edits in a scenario, and of keyframes in a path."""
Keys = tuple[int | str, ...]


@dataclass(frozen=True)
class Range:
    low: float
    high: float

    def draw(self, keys: Keys) -> float:
        if isinstance(self.low, int):
            return self.low + seed_for(*keys) % (int(self.high) - self.low + 1)
        return min(
            max(round(self.low + (self.high - self.low) * (seed_for(*keys) % 10**9) / 1e9, 3), self.low), self.high
        )


@dataclass(frozen=True)
class OneOf:
    choices: tuple[Any, ...]

    def draw(self, keys: Keys) -> Any:
        return _drawn(self.choices[seed_for(*keys) % len(self.choices)], (*keys, "within"))


@dataclass(frozen=True)
class Draft:
    kind: type
    values: dict[str, Any]
    node: yaml.Node

    def draw(self, keys: Keys, **fixed: Any) -> Any:
        """Each value depends on `keys` and its own place alone, so adding a range changes no other draw."""
        values = {key: _drawn(value, (*keys, key)) for key, value in self.values.items()}
        try:
            return self.kind(**values | fixed)
        except UserError as error:
            nodes.fail(self.node, str(error))

    @property
    def size(self) -> int:
        """How many objects one draw builds."""
        lists = [value for value in self.values.values() if isinstance(value, tuple)]
        return 1 + sum(item.size for items in lists for item in items if isinstance(item, Draft))


def _drawn(value: Any, keys: Keys) -> Any:
    if isinstance(value, tuple):
        return tuple(_drawn(item, (*keys, index)) for index, item in enumerate(value))
    return value.draw(keys) if isinstance(value, Range | OneOf | Draft) else value


class Drafter:
    """Reads each node once, however often anchors repeat it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._item = cache(self._read_item)

    def draft(self, kind: Any, node: yaml.Node, given: dict[str, yaml.Node]) -> Draft:
        columns = {column.name: column for column in fields(kind)}
        given = {key: value for key, value in given.items() if not nodes.is_null(value)}
        if missing := [name for name, column in columns.items() if column.default is MISSING and name not in given]:
            nodes.fail(node, f"this {getattr(kind, 'word', kind.__name__.lower())} needs {' and '.join(missing)}.")
        return Draft(kind, {key: self._value(key, columns[key].type, value) for key, value in given.items()}, node)

    def _value(self, key: str, annotation: Any, node: yaml.Node) -> Any:
        if key == "file":
            return str((self._folder / Path(nodes.scalar(key, str, node)).expanduser()).resolve())
        if get_origin(annotation) is not tuple:
            return _setting(key, annotation, node)
        if (kind := get_args(annotation)[0]) is str:
            return tuple(nodes.scalar(key, str, item) for item in nodes.one_or_more(node))
        if len(listed := nodes.items(node)) > MAX_ITEMS:
            nodes.fail(node, f"there are {len(listed)} {key}; give {MAX_ITEMS} at most.")
        return tuple(self._item(kind, item) for item in listed)

    def _read_item(self, kind: Any, node: yaml.Node) -> Draft:
        if kind is Edit:
            named = nodes.entries(node, EDITS, "edit")
            if len(named) != 1:
                nodes.fail(node, "give one edit per dash, as in `- spin: {actor: nearest, degrees: 180}`.")
            ((word, node),) = named.items()
            kind = EDITS[word]
        given = {} if nodes.is_null(node) else nodes.entries(node, [column.name for column in fields(kind)])
        return self.draft(kind, node, given)


def _setting(key: str, annotation: Any, node: yaml.Node, may_choose: bool = True) -> Any:
    """One value, `[low, high]` or `{one_of: [...]}`."""
    numeric = [kind for kind in nodes.alternatives(annotation) if kind in (int, float)]
    if isinstance(node, yaml.MappingNode) and may_choose:
        choices = [item for listed in nodes.entries(node, ["one_of"]).values() for item in nodes.items(listed)]
        if not choices:
            nodes.fail(node, f"{key} has nothing to choose from; write `{{one_of: [a, b]}}`.")
        return OneOf(tuple(_setting(key, annotation, choice, may_choose=False) for choice in choices))
    if isinstance(node, yaml.SequenceNode) and numeric:
        if len(node.value) != 2:
            nodes.fail(node, f"a range of {key} is [low, high]; for a choice among values write `{{one_of: [...]}}`.")
        return Range(*sorted(_bounded(key, numeric[0], end) for end in node.value))
    return _bounded(key, annotation, node)


def _bounded(key: str, annotation: Any, node: yaml.Node) -> Any:
    value = nodes.scalar(key, annotation, node)
    if isinstance(value, int | float) and abs(value) > MAX_NUMBER:
        nodes.fail(node, f"{key} is {node.value}; keep it within {MAX_NUMBER:,.0f} of zero.")
    return value
