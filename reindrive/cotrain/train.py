"""`reindrive cotrain`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from torch import Tensor, nn

from reindrive.config.console import say
from reindrive.config.errors import Problems, UserError, require_at_least, require_positive
from reindrive.config.files import digest_of
from reindrive.config.seeds import epoch_order, seeded
from reindrive.cotrain.steps import Detour, Turns, generator_loss, reconstruction_loss, refine
from reindrive.data_builders.round_trips import draw_shifts, seen_aside
from reindrive.generators.base import SamplingConfig
from reindrive.generators.sizes import TRAINED_BYTES, ModelSizes
from reindrive.generators.wan import WanVace, find_model, require_conditions, save_pipeline
from reindrive.reconstruction.losses import ReconstructionLoss
from reindrive.reconstruction.network import Reconstructor, architecture_of, find_reconstruction
from reindrive.reconstruction.takes import TakeCache
from reindrive.reconstruction.train import TakesConfig
from reindrive.scene.scene import PROMPT
from reindrive.training import Run
from reindrive.training.replicated import Replicated


@dataclass(frozen=True, kw_only=True)
class CotrainConfig(TakesConfig, SamplingConfig):
    """Train a reconstruction and a generator on each other's views. OUTPUT serves as --reconstruction and --model."""

    reconstruction: str = "nano"
    """nano, or a folder written by `reindrive reconstruction`."""
    model: str = "freegen"
    """freegen, or a model that `sft` trained on that reconstruction."""
    output: str = "runs/cotrain"
    steps: int = 100
    """Each is a step of the reconstruction and then one of the generator."""
    optimizer: Literal["adam", "muon"] = "muon"
    learning_rate: float = 2e-4
    """The generator's step size."""
    reconstruction_learning_rate: float = 2e-4
    """The reconstruction's."""
    adam_epsilon: float = 1e-6
    warmup_steps: int = 10
    decay_share: float = 0.7
    shift_m: float = 3.0
    """How far the path moves to either side, at most."""
    refined_weight: float = 0.1
    """Of the refined views in the reconstruction's loss. The recorded frames have 1."""
    refined_share: float = 0.5
    """Of the generator's clips, those that come back from refined views. The others are as `sft` makes them."""
    noise_shift: float = 3.0
    """Above 1, the generator's training leans to high noise."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(0, shift_m=self.shift_m, refined_weight=self.refined_weight)
        if not 0 <= self.refined_share <= 1:
            raise UserError(f"refined_share is {self.refined_share}; use a share from 0 to 1.")
        require_positive(reconstruction_learning_rate=self.reconstruction_learning_rate)
        if self.distributed != "ddp":
            raise UserError("the branches take turns at one optimiser, which ZeRO cannot; use --distributed ddp.")


def train(config: CotrainConfig) -> dict[str, Any]:
    """Return the folders of the `model` and the `reconstruction`, and `steps`."""
    run, takes = _preflight(config)
    with run:
        takes.fill(config.cache_folder, run.ranks, config.workers, config.torch_device)
        trainer = Cotrainer(run, config, takes)
        for step in run.steps("Co-training"):
            trainer.step(step)
        run.ranks.on_main(lambda: trainer.network.save(run.folder / "reconstruction"))
        run.ranks.on_main(lambda: save_pipeline(trainer.generator.pipeline, run.folder / "model"))
    say(f"Wrote {run.folder / 'model'} and {run.folder / 'reconstruction'}")
    return {"model": str(run.folder / "model"), "reconstruction": str(run.folder / "reconstruction"), "steps": run.step}


class Cotrainer:
    def __init__(self, run: Run, config: CotrainConfig, takes: TakeCache) -> None:
        self.run, self.config, self.takes = run, config, takes
        self.network = Reconstructor.load(config.reconstruction).to(config.torch_device)
        self.network.autocast = config.autocast
        self.generator = WanVace.load(config.model, config, full_training=True)
        self.generator.text(PROMPT)  # before the optimiser fills the GPU
        self.measure = ReconstructionLoss(config.loss, config.torch_device)
        run.start(nn.ModuleDict({"reconstruction": self.network, "model": self.generator.network}).requires_grad_(True))
        assert isinstance(run.back_end, Replicated)
        self.turns = Turns(run.back_end.optimizer)

    def step(self, step: int) -> None:
        config, size = self.config, self.config.micro_batch
        own = self.run.ranks.share(range((step - 1) * config.batch, step * config.batch))
        detours = [self._detour(own[first : first + size]) for first in range(0, len(own), size)]

        self.turns.give(self.network, config.reconstruction_learning_rate / config.learning_rate)
        first = partial(reconstruction_loss, self.network, self.measure, weight=config.refined_weight)
        self._update("reconstruction", first, detours)

        self.turns.give(self.generator.network, 1)
        second = partial(
            generator_loss, self.generator, self.network, share=config.refined_share, shift=config.noise_shift
        )
        self._update("generator", second, detours)
        self.run.log(self.measure.logged())

    def _detour(self, positions: Sequence[int]) -> Detour:
        config, seeds = self.config, [seeded(self.config.seed, "example", position) for position in positions]
        takes = self.takes.batch(epoch_order(len(self.takes), positions, config.seed, "order"), config.torch_device)
        aside, splats = seen_aside(self.network, takes, draw_shifts(seeds, config.clip.frames, config.shift_m))
        return Detour(takes, aside, refine(self.generator, takes, aside, splats, seeds, config.solver_steps), seeds)

    def _update(self, name: str, loss: Callable[[Detour], Tensor], detours: list[Detour]) -> None:
        def share_of_loss(detour: Detour) -> Tensor:
            return loss(detour) * len(detour.seeds) / self.config.batch

        self.run.update([partial(share_of_loss, d) for d in detours], lambda: share_of_loss(self._detour(range(1))))
        # The run logs either step under one name.
        logged = {key: self.run.history.pop(f"train/{key}", None) for key in ("loss", "grad_norm")}
        self.run.log({f"{name}/{key}": values[-1][1] for key, values in logged.items() if values})


def _preflight(config: CotrainConfig) -> tuple[Run, TakeCache]:
    problems, digests = Problems(), {}
    with problems.at():
        digests["reconstruction"] = digest_of(network := find_reconstruction(config.reconstruction))
        digests["scenes"] = (takes := config.takes(architecture_of(network).views)).digest
    with problems.at():
        digests["model"], sizes = digest_of(model := find_model(config.model)), ModelSizes.of(model)
        require_conditions(model, config.reconstruction)
        sizes.require_own_settings(config, "freegen-full")
        sizes.require_fit(config.clip)
    with problems.at():
        config.loss.require_network()
    problems.raise_any()
    run = Run(config, digests)
    run.require_space(TRAINED_BYTES * sizes.parameters, 4 * sizes.parameters + sizes.frozen_bytes)
    return run, takes
