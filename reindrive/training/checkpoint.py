"""Resumable state: `checkpoints/step-N/` holds `checkpoint.json` and `state.safetensors`."""

import shutil
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from reindrive.config.errors import reading
from reindrive.config.files import read_manifest, staged, write_manifest

KEPT = 2


def checkpoints_in(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted(folder.glob("step-*"))


def save_checkpoint(
    folder: Path, progress: dict[str, Any], weights: dict[str, Tensor], optimizer: torch.optim.Optimizer
) -> None:
    tensors = {f"weights/{name}": tensor for name, tensor in weights.items()}
    scalars: dict[str, Any] = {}
    for index, state in optimizer.state_dict()["state"].items():
        for key, value in state.items():
            (tensors if isinstance(value, Tensor) else scalars)[f"optimizer/{index}/{key}"] = value
    with staged(folder / f"step-{progress['step']:08d}") as new:
        new.mkdir()
        save_file({key: value.detach().cpu().contiguous() for key, value in tensors.items()}, new / "state.safetensors")
        write_manifest(new, "checkpoint", {"progress": progress, "optimizer": scalars})
    for old in checkpoints_in(folder)[:-KEPT]:
        shutil.rmtree(old)


@torch.no_grad()
def load_checkpoint(path: Path, weights: dict[str, Tensor], optimizer: torch.optim.Optimizer) -> dict[str, Any]:
    """Restore `weights` and `optimizer` in place, and return the progress that was saved with them."""
    manifest = read_manifest(path, "checkpoint")
    with reading(f"the checkpoint {path}", "Delete it to resume from the one before.", SafetensorError):
        stored = load_file(path / "state.safetensors") | manifest["optimizer"]
        for name, tensor in weights.items():
            tensor.copy_(stored.pop(f"weights/{name}"))
    state: dict[int, dict[str, Any]] = defaultdict(dict)
    for name, value in stored.items():
        _, index, key = name.split("/")
        state[int(index)][key] = value
    optimizer.load_state_dict(optimizer.state_dict() | {"state": dict(state)})
    return dict(manifest["progress"])
