"""The three policies of DiffusionNFT, as three sets of values for one LoRA."""

from pathlib import Path

from reindrive.generators.base import Generator
from reindrive.generators.lora import Lora
from reindrive.generators.origin import Origin
from reindrive.generators.wan import find_model
from reindrive.rl.config import RlConfig


class Policy:
    def __init__(self, generator: Generator, config: RlConfig) -> None:
        self.generator, self.nft = generator, config.nft
        self.origin = Origin.of(find_model(config.model), config.clip, config.solver_steps)
        self.lora = Lora(generator.network, config.lora, config.seed)
        self.start = self.lora.snapshot()
        """Adds nothing, so this is the starting model."""
        self.old = self.lora.snapshot()
        """Rolls out, and trails the trained weights."""

    def export(self, folder: Path) -> None:
        self.lora.export(folder)
        self.origin.save(folder)

    def refresh_old(self, step: int) -> None:
        decay = min(self.nft.old_decay_per_step * step, self.nft.max_old_decay)
        for name, weight in self.lora.weights.items():
            self.old[name].lerp_(weight.detach(), 1 - decay)
