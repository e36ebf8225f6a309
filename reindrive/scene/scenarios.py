"""Scenario files. They are read as YAML nodes, so that messages have line numbers and text is never retyped."""

import math
import re
from dataclasses import MISSING, dataclass, fields, replace
from pathlib import Path
from typing import Any, NoReturn, TypeVar, get_args

import yaml

from reindrive.config.errors import Problems, UserError, reading, require_at_least, unknown
from reindrive.config.files import find_config
from reindrive.scene.edits import EDITS, Edit
from reindrive.scene.scene import PROMPT, SYNTHETIC

T = TypeVar("T")
MAX_FILE_BYTES = 2_000_000
MAX_NAME_BYTES = 200


@dataclass(frozen=True, kw_only=True)
class Scenario:
    name: str
    """Names the scenario's output files."""
    scene: str
    """A stored scene, a raw log or synthetic:SEED."""
    start: int = 0
    camera: str | None = None
    prompt: str = PROMPT
    edits: tuple[Edit, ...] = ()
    held_out: bool = False
    """Evaluate on this scenario, and never train on it."""

    def __post_init__(self) -> None:
        require_at_least(0, start=self.start)
        if not re.fullmatch(r'[^./\\:*?"<>|\x00-\x1f][^/\\:*?"<>|\x00-\x1f]*', self.name):
            raise UserError(f"the name '{self.name}' cannot name a file; drop any leading dot and /\\:*?\"<>|.")
        if len(self.name.encode()) > MAX_NAME_BYTES:
            raise UserError(
                f"the name '{self.name[:20]}...' is too long for a file; use {MAX_NAME_BYTES} bytes at most."
            )


def read_scenarios(name_or_file: str) -> dict[str, Scenario]:
    """The scenarios of a shipped set or a file, each under the place where it stands. Scene paths become absolute."""
    path = find_config(name_or_file, "scenarios", "scenario file")
    scenarios: dict[str, Scenario] = {}
    names, problems = set(), Problems()
    for node in _scenario_nodes(path):
        with problems.at():
            scenario = _build(Scenario, node)
            if scenario.name.casefold() in names:
                _fail(node, f"the name '{scenario.name}' is used twice; give each scenario its own.")
            names.add(scenario.name.casefold())
            if not scenario.scene.startswith(SYNTHETIC):
                scenario = replace(scenario, scene=str((path.parent / Path(scenario.scene).expanduser()).resolve()))
            scenarios[f"{_place(node)}, scenario '{scenario.name}'"] = scenario
    problems.raise_any()
    return scenarios


def _scenario_nodes(path: Path) -> list[yaml.Node]:
    with reading(path, "Save it as UTF-8 text.", yaml.reader.ReaderError), path.open("rb") as file:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UserError(f"{path} is over {MAX_FILE_BYTES // 10**6} MB; split it into several scenario files.")
        try:
            root = yaml.compose(file, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise UserError(f"{path}:{line}: {error.problem}; check the indentation, brackets and quotes.") from error
    listed = _entries(root, ["scenarios"], "key").get("scenarios") if root else None
    if listed is None or not _items(listed):
        raise UserError(f"{path} has no scenarios; list them under `scenarios:`.")
    return _items(listed)


def _build(kind: type[T], node: yaml.Node) -> T:
    columns = {column.name: column for column in fields(kind)}  # type: ignore[arg-type]
    given = {key: value for key, value in _entries(node, list(columns), "key").items() if not _is_null(value)}
    if missing := [name for name, column in columns.items() if column.default is MISSING and name not in given]:
        _fail(node, f"this {kind.__name__.lower()} needs {' and '.join(missing)}.")
    values = {
        key: tuple(map(_edit, _items(value))) if key == "edits" else _scalar(key, columns[key].type, value)
        for key, value in given.items()
    }
    try:
        return kind(**values)
    except UserError as error:
        _fail(node, str(error))


def _edit(node: yaml.Node) -> Edit:
    entries = _entries(node, list(EDITS), "edit")
    if len(entries) != 1:
        _fail(node, "give one edit per dash, as in `- spin: {actor: nearest, degrees: 180}`.")
    ((name, settings),) = entries.items()
    return _build(EDITS[name], settings)


def _scalar(key: str, annotation: Any, node: yaml.Node) -> Any:
    kind = (get_args(annotation) or [annotation])[0]
    wanted = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}[kind]
    if not isinstance(node, yaml.ScalarNode):
        _fail(node, f"{key} must be {wanted}, not a list or mapping.")
    text = node.value.strip()
    try:
        value = yaml.SafeLoader.bool_values[text.lower()] if kind is bool else kind(text)
        if kind is not float or math.isfinite(value):
            return value
    except (ValueError, KeyError):
        pass
    _fail(node, f"{key} must be {wanted}, not '{text}'.")


def _entries(node: yaml.Node, allowed: list[str], kind: str) -> dict[str, yaml.Node]:
    if not isinstance(node, yaml.MappingNode):
        _fail(node, f"expected `{kind}: ...` here, with a space after the colon. Choose from: {', '.join(allowed)}.")
    entries = {}
    for key, value in node.value:
        if key.value == "<<":
            continue
        word = str(key.value).strip().lower()
        if word not in allowed:
            _fail(key, unknown(kind, str(key.value), allowed))
        if word in entries:
            _fail(key, f"'{word}' is given twice; remove one.")
        entries[word] = value
    for merged in (value for key, value in node.value if key.value == "<<" and value is not node):
        for parent in _items(merged) if isinstance(merged, yaml.SequenceNode) else [merged]:
            entries = _entries(parent, allowed, kind) | entries
    return entries


def _items(node: yaml.Node) -> list[yaml.Node]:
    if _is_null(node):
        return []
    if not isinstance(node, yaml.SequenceNode):
        _fail(node, "expected a list here; start each item with `- `.")
    return list(node.value)


def _is_null(node: yaml.Node) -> bool:
    return bool(node.tag.endswith(":null"))


def _place(node: yaml.Node) -> str:
    return f"{node.start_mark.name}:{node.start_mark.line + 1}"


def _fail(node: yaml.Node, message: str) -> NoReturn:
    raise UserError(f"{_place(node)}: {message}")
