"""A model stored as its difference from a bundled one, at one byte a weight. It shares the base's other parts."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from reindrive.config.errors import UserError, reading
from reindrive.config.files import digest_of, find_weights, read_manifest, staged, write_manifest
from reindrive.generators.guides import KEY, Guides, widen

WEIGHTS = "difference.safetensors"


def is_difference(source: str | Path) -> bool:
    return (Path(source) / "difference.json").is_file()


def base_of(source: str) -> str:
    """The pipeline that a model is loaded from: itself, unless it is a difference."""
    if not is_difference(source):
        return source
    manifest = read_manifest(Path(source), "difference")
    if digest_of(base := find_weights(manifest["base"], "models")) != manifest["base_digest"]:
        raise UserError(
            f"model '{source}' is a difference from {manifest['base']}, which now holds other weights. Restore those, "
            "or train it again as docs/camera-only.md describes."
        )
    return base


def guides_of_difference(source: str) -> Guides:
    guides: Guides = read_manifest(Path(source), "difference")["guides"]
    return guides


def save_difference(network: Any, base_network: Any, base: str, folder: Path) -> None:
    """Of two fp32 transformers. Each row is rounded to 255 levels."""
    widen(base_network, network.config[KEY])
    tensors, before = dict[str, torch.Tensor](), base_network.state_dict()
    for name, weight in network.state_dict().items():
        change = (weight - before[name]).cpu()
        step = change.abs().amax(tuple(range(change.ndim > 1, change.ndim)), keepdim=True).clamp(min=1e-12) / 127
        tensors |= {name: (change / step).round().to(torch.int8).contiguous(), f"{name}.step": step.contiguous()}
    with staged(folder) as new:
        new.mkdir()
        save_file(tensors, new / WEIGHTS)
        digest = digest_of(find_weights(base, "models"))
        write_manifest(new, "difference", {"base": base, "base_digest": digest, "guides": network.config[KEY]})


def add_difference(network: Any, source: str) -> None:
    widen(network, guides_of_difference(source))
    with reading(f"model '{source}'", "Install reindrive again.", SafetensorError, RuntimeError):
        stored = load_file(Path(source) / WEIGHTS)
        for name, weight in network.state_dict().items():
            weight.copy_(weight + stored[name] * stored[f"{name}.step"])
