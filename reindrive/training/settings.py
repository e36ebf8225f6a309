"""A run folder's `config.yaml`, and whether new settings may continue that run."""

import json
from dataclasses import asdict, fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from reindrive import __version__
from reindrive.config.compute import Compute
from reindrive.config.errors import UserError, reading
from reindrive.config.files import LOCK, contents, locked, require_empty, write_text

FREE_TO_CHANGE = (
    {column.name for column in fields(Compute)}
    | {"output", "steps", "checkpoint_every", "keep_checkpoints", "guards", "cache"}
    | {"workers", "distributed", "zero_stage"}
)
PACKAGES = ("torch", "diffusers", "transformers", "peft", "accelerate", "timm")


def check_folder(folder: Path, config: Any, inputs: dict[str, str]) -> None:
    """Refuse a folder that holds something else, or a run with settings or inputs that give another result."""
    path = folder / "config.yaml"
    if (folder / LOCK).exists():
        with locked(folder):
            pass
    if not path.is_file():
        return require_empty(folder)
    with reading(path, "Choose another --output.", yaml.YAMLError, AttributeError, TypeError):
        stored = yaml.safe_load(path.read_bytes())
        stored_inputs = stored.pop("provenance")["inputs"]
    if contents(folder) <= {"config.yaml", "latents"}:
        return  # nothing was trained, and cached latents are named after all that they depend on
    before, now = _flat(stored), _flat(_plain(config))
    changes = [
        f"  {key}: {before.get(key)} -> {now.get(key)}"
        for key in now | before
        if key.split(".")[0] not in FREE_TO_CHANGE and before.get(key) != now.get(key)
    ]
    changes = changes or [
        f"  {name}: the content changed" for name in inputs if stored_inputs.get(name) != inputs[name]
    ]
    if changes:
        raise UserError(
            "\n".join(
                [f"{folder} holds a run with other settings:", *changes, "Restore them or choose another --output."]
            )
        )


def record_settings(folder: Path, config: Any, inputs: dict[str, str]) -> None:
    versions = {"reindrive": __version__} | {package: version(package) for package in PACKAGES}
    content = _plain(config) | {"provenance": {"versions": versions, "inputs": inputs}}
    write_text(folder / "config.yaml", yaml.safe_dump(content, sort_keys=False, allow_unicode=True))


def _plain(config: Any) -> dict[str, Any]:
    return dict(json.loads(json.dumps(asdict(config), default=str)))


def _flat(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
