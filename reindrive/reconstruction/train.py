"""`reindrive reconstruction`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from reindrive.config.command import several
from reindrive.config.console import say
from reindrive.config.errors import Problems, UserError
from reindrive.config.files import digest_of
from reindrive.logs import SCENES_HELP
from reindrive.reconstruction.losses import LossConfig, ReconstructionLoss
from reindrive.reconstruction.network import Architecture, Reconstructor, find_reconstruction
from reindrive.reconstruction.takes import TakeCache, TakeSettings
from reindrive.scene import Clip
from reindrive.training import Run, SupervisedConfig, fit


@dataclass(frozen=True, kw_only=True)
class TakesConfig(SupervisedConfig):
    scenes: tuple[str, ...] = several(SCENES_HELP)
    clip: Clip = Clip()
    per_scene: int = 4
    """Clips drawn from each scene."""
    cameras: int = 3
    """How many of each scene's cameras, from the first, may be a clip's own. Its neighbours are read with it."""
    depth: str = "auto"
    """auto, files, lidar or a transformers model of metric depth. Several, with commas, are dealt to the scenes."""
    loss: LossConfig = LossConfig()
    workers: int | None = None
    """Processes that read scenes; by default one per core, up to 8. With 0, a depth model runs on the GPU."""
    cache: str | None = None
    """The folder for the clips and their depth, which runs may share; by default OUTPUT/latents."""

    def takes(self, views: int, stride: int = 1) -> TakeCache:
        settings = TakeSettings(self.clip, stride, views, self.per_scene, self.cameras, self.depth, self.seed)
        return TakeCache(self.scenes, settings)

    @property
    def cache_folder(self) -> Path:
        return Path(self.cache or Path(self.output) / "latents").expanduser()


@dataclass(frozen=True, kw_only=True)
class ReconstructionConfig(TakesConfig):
    """Train the network that turns images into Gaussians. Other commands take OUTPUT as --reconstruction."""

    start: str | None = None
    """A network to fine-tune, such as nano, which keeps its architecture but for least_px; by default a new one."""
    architecture: Architecture = Architecture()
    clip: Clip = Clip(frames=5)
    stride: int = 2
    """Recorded frames from one of a clip's to the next. Further apart, they teach more parallax."""
    output: str = "runs/reconstruction"
    steps: int = 1000
    optimizer: Literal["adam", "muon"] = "muon"
    learning_rate: float = 2e-3
    warmup_steps: int = 50
    decay_share: float = 0.7


def train(config: ReconstructionConfig) -> dict[str, Any]:
    """Return `reconstruction`, its folder, and `steps`."""
    device, problems = config.torch_device, Problems()
    if config.start and config.architecture != Architecture(least_px=config.architecture.least_px):
        raise UserError("start brings its own architecture; leave out one of them.")
    torch.manual_seed(config.seed)
    network = Reconstructor.load(config.start) if config.start else Reconstructor(config.architecture)
    network.sizes = replace(network.sizes, least_px=config.architecture.least_px)
    with problems.at():
        takes = config.takes(network.sizes.views, config.stride)
    with problems.at():
        config.loss.require_network()
    problems.raise_any()
    inputs = {"scenes": takes.digest, "start": digest_of(find_reconstruction(config.start)) if config.start else ""}
    with Run(config, inputs) as run:
        takes.fill(config.cache_folder, run.ranks, config.workers, device)
        network.to(device).requires_grad_(True).autocast = config.autocast
        measure, logged = ReconstructionLoss(config.loss, device), {0}

        def loss(indices: list[int], seeds: list[torch.Generator]) -> Tensor:
            value = measure.on_recorded(network, takes.batch(indices, device), seeds)
            if run.step not in logged:
                logged.add(run.step)
                run.log(measure.logged())
            return value

        run.start(network)
        fit(run, config, len(takes), loss, "Reconstruction")
        run.ranks.on_main(lambda: network.save(run.folder / "reconstruction"))
    say(f"Wrote {run.folder / 'reconstruction'}")
    return {"reconstruction": str(run.folder / "reconstruction"), "steps": run.step}
