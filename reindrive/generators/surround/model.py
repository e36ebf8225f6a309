"""The surround-view generator: a backbone, its additions, and their folder."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from reindrive.config.compute import Compute
from reindrive.config.errors import loading_model
from reindrive.config.files import staged
from reindrive.diffusion import NoiseLevel, sample
from reindrive.generators.surround.backbone import Backbone
from reindrive.generators.surround.card import WEIGHTS_FILE, Card
from reindrive.generators.surround.frozendrive import referring
from reindrive.generators.surround.network import Hints, SurroundNetwork
from reindrive.render.layout import Layout
from reindrive.scene.rig import Rig

Reference = tuple[Tensor, Tensor, Hints]
"""The previous frame's clean latents, the noise to put on them, and its hints."""


class Surround:
    def __init__(self, backbone: Backbone, card: Card, seed: int = 0) -> None:
        """With untrained additions, which leave the backbone's answer as it is."""
        self.backbone, self.card, self.compute = backbone, card, backbone.compute
        self.device = self.compute.torch_device
        torch.manual_seed(seed)
        self.network = SurroundNetwork(backbone.unet, card, backbone.cell_px).to(self.device)
        if self.compute.gradient_checkpointing:
            self.network.unet.enable_gradient_checkpointing()
            self.network.controlnet.enable_gradient_checkpointing()

    @staticmethod
    def load(folder: Path, compute: Compute) -> "Surround":
        """For sampling."""
        card = Card.read(folder)
        model = Surround(Backbone.load(card.backbone, compute), card)
        model.take_weights(folder)
        return model.for_sampling()

    def for_sampling(self) -> "Surround":
        for weight in self.network.requires_grad_(False).parameters():
            weight.data = weight.data.to(self.compute.dtype)
        return self

    def take_weights(self, folder: Path, may_lack: tuple[str, ...] = ()) -> None:
        """`may_lack` names the parts that an earlier stage did not have."""
        with loading_model(str(folder), RuntimeError):
            lacking, strange = self.network.load_state_dict(load_file(folder / WEIGHTS_FILE), strict=False)
            own = self.network.own_state()
            if wrong := [*strange, *(key for key in lacking if key in own and not key.startswith(may_lack))]:
                raise ValueError(f"its weights and its settings disagree about {wrong[0]}")

    def save(self, folder: Path) -> None:
        with staged(folder) as new:
            self.card.write(new)
            state = {key: value.cpu().contiguous() for key, value in self.network.own_state().items()}
            save_file(state, new / WEIGHTS_FILE)

    def hints(
        self, layout: Layout, rig: Rig, prompts: list[str], linked: Tensor | None = None, first: Tensor | None = None
    ) -> Hints:
        layout, text = layout.to(self.device).without(self.card.without), self.backbone.text(prompts)
        with self.compute.autocast():
            return self.network.hints(layout, rig, text, None if linked is None else linked.to(self.device), first)

    def predict(self, noisy: Tensor, timestep: Tensor, hints: Hints) -> Tensor:
        """The noise or the velocity, as the backbone's scheduler says."""
        with self.compute.autocast():
            return self.network(noisy.to(self.compute.dtype), timestep, hints).float()

    @torch.no_grad()
    def solve(
        self, noise: Tensor, hints: Hints, steps: int, guidance: float, previous: Reference | None = None
    ) -> Tensor:
        """Clean latents. Guidance leads away from the empty prompt, and keeps the layout."""
        scheduler, own = self.backbone.scheduler, self._guided(hints, guidance)
        before = previous and self._guided(previous[2], guidance)

        def predict(latents: Tensor, timestep: Tensor) -> Tensor:
            def previous_pass() -> None:
                assert previous and before
                before(NoiseLevel.discrete(scheduler, timestep, like=latents).noised(*previous[:2]), timestep)

            with referring(self.network.joined, previous_pass) if previous else nullcontext():
                return own(latents, timestep)

        return sample(predict, noise, scheduler, steps)

    def _guided(self, hints: Hints, guidance: float) -> Callable[[Tensor, Tensor], Tensor]:
        if guidance == 1:
            return lambda latents, timestep: self.predict(latents, timestep, hints)
        both = hints.with_second_text(self.backbone.text([""] * len(hints.text)))

        def predict(latents: Tensor, timestep: Tensor) -> Tensor:
            prompted, plain = self.predict(torch.cat([latents] * 2), torch.cat([timestep] * 2), both).chunk(2)
            return plain.lerp(prompted, guidance)

        return predict
