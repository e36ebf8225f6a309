"""Resumable state: `checkpoints/step-N/` holds `checkpoint.json` and `state.safetensors`."""

import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file
from torch import Tensor

from reindrive.config.console import say
from reindrive.config.errors import UserError
from reindrive.config.files import FORMAT_VERSIONS, read_manifest, staged, write_manifest
from reindrive.training.replicated import State

TENSORS = "state.safetensors"


def checkpoints_in(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted(folder.glob("step-" + "[0-9]" * 8))


def step_of(checkpoint: Path) -> int:
    return int(checkpoint.name.removeprefix("step-"))


def save_checkpoint(folder: Path, progress: dict[str, Any], state: State, keep: int) -> None:
    """Older checkpoints go only once the new one is on the disk."""
    tensors = {key: value.detach().cpu().contiguous() for key, value in state.items() if isinstance(value, Tensor)}
    content = {"progress": progress, "scalars": {key: value for key, value in state.items() if key not in tensors}}
    with staged(folder / f"step-{progress['step']:08d}") as new:
        new.mkdir()
        save_file(tensors, new / TENSORS)
        write_manifest(new, "checkpoint", content | {"sha256": _checksum(new, content)})
        for path in new.iterdir():
            with path.open("rb+") as file:
                os.fsync(file)
    for old in checkpoints_in(folder)[:-keep]:
        shutil.rmtree(old)


def newest_intact(folder: Path, interval: int) -> Path | None:
    """Damaged checkpoints after it are set aside. None means that the run starts at its beginning."""
    found = checkpoints_in(folder)
    intact = next((path for path in reversed(found) if _is_intact(path)), None)
    damaged = found[found.index(intact) + 1 :] if intact else found
    if damaged and not intact and step_of(found[-1]) > interval:
        raise UserError(f"every checkpoint in {folder} is damaged. Restore one, or delete them to start again.")
    for path in damaged:
        aside = path.with_name(f"damaged-{path.name}")
        shutil.rmtree(aside, ignore_errors=True)
        path.rename(aside)
        say(
            f"{path} is damaged, and is now {aside.name}. The steps after {step_of(intact) if intact else 0} run again."
        )
    return intact


def load_checkpoint(path: Path) -> tuple[dict[str, Any], State]:
    """The progress and the state."""
    manifest = read_manifest(path, "checkpoint")
    return manifest["progress"], load_file(path / TENSORS) | manifest["scalars"]


def _is_intact(path: Path) -> bool:
    try:
        stored = json.loads((path / "checkpoint.json").read_bytes())
        if stored["format_version"] != FORMAT_VERSIONS["checkpoint"]:
            read_manifest(path, "checkpoint")  # refuses a later format, which is no damage
        return bool(stored["sha256"] == _checksum(path, {key: stored[key] for key in ("progress", "scalars")}))
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return False


def _checksum(path: Path, content: dict[str, Any]) -> str:
    with (path / TENSORS).open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256")
    checksum.update(json.dumps(content).encode())
    return checksum.hexdigest()
