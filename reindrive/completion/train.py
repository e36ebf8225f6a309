"""`reindrive completion`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from reindrive.completion.examples import example
from reindrive.completion.measure import chamfer_scores
from reindrive.completion.meshes import Axes, find_meshes, read_surfaces
from reindrive.completion.network import TYPICAL_BOX, AdaPoinTr, Architecture
from reindrive.completion.vehicles import Completer
from reindrive.config.console import say
from reindrive.config.errors import UserError
from reindrive.config.seeds import digest, seeded
from reindrive.scene.scene import SYNTHETIC
from reindrive.training import Run, SupervisedConfig, fit

HELD_OUT_SHARE, MAX_HELD_OUT = 0.1, 32
JITTER = 0.01 * TYPICAL_BOX[0]


@dataclass(frozen=True, kw_only=True)
class CompletionConfig(SupervisedConfig):
    """Train vehicle completion. The result is the folder OUTPUT, which other commands take as --completion."""

    meshes: str = "synthetic:10000-10399"
    """A folder of whole vehicles at any depth (.obj, .ply, .stl, .off or .glb), or synthetic:FIRST-LAST."""
    axes: Axes = Axes()
    architecture: Architecture = Architecture()
    output: str = "runs/completion"
    steps: int = 3000
    batch: int = 12
    micro_batch: int = 12
    optimizer: Literal["adam", "muon"] = "muon"
    learning_rate: float = 2e-3
    warmup_steps: int = 50
    decay_share: float = 0.7


def train(config: CompletionConfig) -> dict[str, Any]:
    """Return `completion`, its folder, and the `chamfer_m` of the model and of mirroring on the held-out meshes."""
    sources, sizes, device = find_meshes(config.meshes), config.architecture, config.torch_device
    contents = [s if s.startswith(SYNTHETIC) else (Path(s).name, Path(s).stat().st_size) for s in sources]
    run = Run(config, {"meshes": digest(contents)})
    surfaces = read_surfaces(sources, config.axes)
    if len(surfaces) < 2:
        raise UserError(f"{config.meshes} holds one vehicle; give at least two, since some are held out.")
    surfaces = [surfaces[index] for index in torch.randperm(len(surfaces), generator=seeded("held out"))]
    held_out = min(max(round(HELD_OUT_SHARE * len(surfaces)), 1), MAX_HELD_OUT)
    torch.manual_seed(config.seed)
    network = AdaPoinTr(sizes).to(device)

    def loss(indices: list[int], generators: list[torch.Generator]) -> Tensor:
        pairs = [example(surfaces[held_out + i], sizes, g) for i, g in zip(indices, generators, strict=True)]
        observed, truth = (torch.stack(column).to(device) for column in zip(*pairs, strict=True))
        jitter = torch.stack([JITTER * torch.randn(sizes.denoising_queries, 3, generator=g) for g in generators])
        with config.autocast():
            return network.loss(observed, truth, jitter.to(device))

    def export() -> dict[str, Any]:
        measured = chamfer_scores(Completer(network), surfaces[:held_out], views=2)
        network.save(run.folder, measured)
        return measured

    with run:
        run.start(network)
        fit(run, config, len(surfaces) - held_out, loss, "Completion")
        scores = run.ranks.on_main(export)
    say(f"Wrote {run.folder}")
    return {"completion": str(run.folder), **scores}
