"""YAML that people type, read as nodes: messages then have line numbers, and the setting decides a value's type."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NoReturn, Union, get_args, get_origin

import yaml

from reindrive.config.errors import UserError, reading, unknown

MAX_FILE_BYTES = 2_000_000
ODD_SPACES = {"\t": "tabs", "\N{NO-BREAK SPACE}": "no-break spaces"}
WANTED = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def read_nodes(path: Path) -> yaml.Node | None:
    """None for an empty file."""
    with reading(path, "Save it as UTF-8 text.", yaml.reader.ReaderError), path.open("rb") as file:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UserError(f"{path} is over {MAX_FILE_BYTES // 10**6} MB; split it into several files.")
        try:
            root: yaml.Node | None = yaml.compose(file, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            lines = [mark.line + 1 for mark in (error.problem_mark, error.context_mark) if mark] or [1]
            since = f", {error.context} from line {lines[-1]}" if lines[-1] != lines[0] else ""
            near = "".join(path.read_text("utf-8", "replace").splitlines()[max(lines[0] - 2, 0) : lines[0]])
            odd = [name for space, name in ODD_SPACES.items() if space in near]
            fix = f"type plain spaces in place of {odd[0]}" if odd else "check the indentation, brackets and quotes"
            raise UserError(f"{path}:{lines[0]}: {error.problem}{since}; {fix}.") from error
        except RecursionError as error:
            raise UserError(f"{path} is nested too deeply; check its brackets.") from error
    return None if root is None or is_null(root) else root


def as_word(text: str) -> str:
    """`Lane-Change` and `lane change` are `lane_change`."""
    return re.sub(r"[-\s]+", "_", text.strip().lower())


def entries(node: yaml.Node, allowed: Iterable[str], kind: str = "key") -> dict[str, yaml.Node]:
    """A mapping's values by key, with those that `<<` merges in."""
    allowed = list(allowed)
    found: dict[str, yaml.Node] = {}
    waiting, visited = [node], set()
    while waiting:
        if (mapping := waiting.pop()) in visited:  # anchors can repeat a mapping any number of times
            continue
        visited.add(mapping)
        if not isinstance(mapping, yaml.MappingNode):
            choices = ", ".join(allowed[:30])
            fail(mapping, f"expected `{kind}: ...` here, with a space after the colon. Choose from: {choices}.")
        own = {}
        for key, value in mapping.value:
            if not isinstance(key, yaml.ScalarNode):
                fail(key, f"expected a {kind} here; check the brackets.")
            if key.value == "<<":
                waiting += reversed(one_or_more(value))
            elif (word := as_word(key.value)) not in allowed:
                fail(key, unknown(kind, word if word.isidentifier() else key.value, allowed))
            elif word in own:
                fail(key, f"'{word}' is given twice; remove one.")
            else:
                own[word] = value
        found = own | found
    return found


def items(node: yaml.Node) -> list[yaml.Node]:
    if not is_null(node) and not isinstance(node, yaml.SequenceNode):
        fail(node, "expected a list here; start each item with `- `.")
    return one_or_more(node)


def one_or_more(node: yaml.Node) -> list[yaml.Node]:
    return [] if is_null(node) else list(node.value) if isinstance(node, yaml.SequenceNode) else [node]


def alternatives(annotation: Any) -> list[Any]:
    """The types that a setting may have, apart from None."""
    kinds = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]
    return [kind for kind in kinds if kind is not NoneType]


def is_scalar(annotation: Any) -> bool:
    return all(kind in WANTED or get_origin(kind) is Literal for kind in alternatives(annotation))


def scalar(key: str, annotation: Any, node: yaml.Node) -> Any:
    """Where text is wanted, `007` and `no` stay text; where a number is, `1e-5` is one, which YAML 1.1 denies."""
    kinds = alternatives(annotation)
    words = {as_word(str(word)): word for kind in kinds for word in get_args(kind)}
    plain = [kind for kind in WANTED if kind in kinds]
    wanted = " or ".join([*(WANTED[kind] for kind in plain), *words])
    if not isinstance(node, yaml.ScalarNode):
        fail(node, f"{key} must be {wanted}, not a list or mapping.")
    text = node.value.strip()
    if as_word(text) in words:
        return words[as_word(text)]
    for kind in plain:
        with suppress(ValueError, KeyError):
            return _parsed(kind, text)
    fail(node, f"{key} must be {wanted}, not '{text}'." if plain else unknown(key, text, words))


def _parsed(kind: type, text: str) -> Any:
    if kind is str:
        return text
    if kind is bool:
        return yaml.SafeLoader.bool_values[text.lower()]
    if kind is int and text.isdecimal():
        return int(text)
    number = float(text.replace("\N{MINUS SIGN}", "-"))
    if not math.isfinite(number) or (kind is int and not number.is_integer()):
        raise ValueError(text)
    return kind(number)


def is_null(node: yaml.Node) -> bool:
    return bool(node.tag.endswith(":null"))


def place(node: yaml.Node) -> str:
    return f"{node.start_mark.name}:{node.start_mark.line + 1}"


def fail(node: yaml.Node, message: str) -> NoReturn:
    raise UserError(f"{place(node)}: {message}")
