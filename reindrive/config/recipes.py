"""A `--config` file, checked line by line against a command's settings."""

from dataclasses import fields, is_dataclass
from pathlib import Path
from types import NoneType
from typing import Any, get_args, get_origin, get_type_hints

import yaml

from reindrive.config import nodes

IGNORED = "provenance"
"""A run's config.yaml ends with this key, and may still serve as a recipe."""


def settings_of(kind: Any, prefix: str = "") -> dict[str, Any]:
    """The type of every setting by its dotted name, with the groups among them."""
    found, hints = {}, get_type_hints(kind)
    for column in fields(kind):
        found[prefix + column.name] = hints[column.name]
        if group := _group(hints[column.name]):
            found |= settings_of(group, f"{prefix}{column.name}.")
    return found


def read_recipe(path: Path, kind: type) -> dict[str, Any]:
    """The recipe's values by dotted name."""
    root = nodes.read_nodes(path)
    return {} if root is None else _values(root, kind, "")


def _values(node: yaml.Node, kind: Any, prefix: str) -> dict[str, Any]:
    settings, values = settings_of(kind), dict[str, Any]()
    for key, value in nodes.entries(node, [*settings, *([] if prefix else [IGNORED])]).items():
        if key == IGNORED:
            continue
        name, annotation = prefix + key, settings[key]
        if nodes.is_null(value):
            if NoneType not in get_args(annotation):
                nodes.fail(value, f"{name} is empty; give it a value, or remove its line from the recipe.")
            given = {name: None}
        elif group := _group(annotation):
            given = _values(value, group, f"{name}.")
        else:
            given = {name: _value(name, annotation, value)}
        if twice := given.keys() & values.keys():
            nodes.fail(value, f"'{min(twice)}' is given twice; remove one.")
        values |= given
    return values


def _value(name: str, annotation: Any, node: yaml.Node) -> Any:
    if nodes.is_scalar(annotation):
        return nodes.scalar(name, annotation, node)
    kind = nodes.alternatives(annotation)[0]
    if get_origin(kind) in (tuple, list):
        return [_value(name, get_args(kind)[0], item) for item in nodes.one_or_more(node)]
    if get_origin(kind) is dict and isinstance(node, yaml.MappingNode):
        return {nodes.scalar(name, str, key): _value(name, get_args(kind)[1], value) for key, value in node.value}
    return nodes.scalar(name, str, node)


def _group(annotation: Any) -> Any:
    return next(filter(is_dataclass, nodes.alternatives(annotation)), None)
