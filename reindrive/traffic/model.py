"""A trained reader and denoiser, as a folder."""

from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from reindrive.config.errors import UserError, reading, require_at_least
from reindrive.config.files import find_weights, read_manifest, staged, write_manifest
from reindrive.config.startup import importing
from reindrive.diffusion import TRAIN_TIMESTEPS, draw_noise, sample
from reindrive.traffic.network import AGENTS, Denoiser, Given
from reindrive.traffic.request import ACTOR_LABELS, PACED, SENTENCE_LABELS, Request, Role
from reindrive.traffic.surroundings import Surroundings
from reindrive.traffic.tracks import STATE, Array
from reindrive.traffic.words import Reader, padded

KIND, SOLVER_STEPS = "traffic", 16


@dataclass(frozen=True)
class Architecture:
    """The sizes of the two networks."""

    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """The frozen text encoder: a BERT-like model on the hub, or its folder."""
    width: int = 128
    """Of both networks, a multiple of 8."""
    reader_layers: int = 3
    """Transformer layers that read the sentence."""
    layers: int = 3
    """Transformer layers that denoise."""

    def __post_init__(self) -> None:
        require_at_least(1, width=self.width, reader_layers=self.reader_layers, layers=self.layers)
        if self.width % 8:
            raise UserError(f"width is {self.width}; use a multiple of 8.")


class TrafficModel(nn.Module):
    def __init__(self, sizes: Architecture, text_width: int) -> None:
        super().__init__()
        self.sizes, self.text_width = sizes, text_width
        self.reader = Reader(text_width, sizes.width, sizes.reader_layers)
        self.denoiser = Denoiser(text_width, sizes.width, sizes.layers)

    def save(self, folder: Path) -> None:
        with staged(folder / f"{KIND}.safetensors") as new:
            save_file({name: value.half().cpu().contiguous() for name, value in self.state_dict().items()}, new)
        write_manifest(folder, KIND, {"architecture": asdict(self.sizes), "text_width": self.text_width})

    @staticmethod
    def load(name: str) -> "TrafficModel":
        folder = Path(find_weights(name, KIND))
        stored = read_manifest(folder, KIND)
        with reading(folder, "Give a folder written by `reindrive traffic`.", SafetensorError, RuntimeError, TypeError):
            model = TrafficModel(Architecture(**stored["architecture"]), stored["text_width"])
            model.load_state_dict(load_file(folder / f"{KIND}.safetensors"))
        return model.eval()

    @torch.no_grad()
    def read(self, text: str, tokens: Tensor) -> tuple[Request, float]:
        """What the words ask for, with the reader's confidence in the first actor or, if there is none, in that."""
        of_sentence, of_actors = self.reader(*padded([tokens], torch.device("cpu")))
        said = _likeliest(SENTENCE_LABELS, [logits[0] for logits in of_sentence])
        actors = [_likeliest(ACTOR_LABELS, [logits[0, slot] for logits in of_actors]) for slot in range(AGENTS - 1)]
        if said["supported"] == "no" or actors[0]["category"] == "none":
            return Request(text), float(of_sentence[0][0].softmax(0)[0])
        roles = [Role(**a | ({} if a["manoeuvre"] in PACED else {"pace": "steady"})) for a in actors]
        request = Request(text, tuple(role for role in roles if role.category != "none"), said["weather"], said["time"])
        return request, min(float(logits[0, 0].softmax(0).max()) for logits in of_actors[:2])

    @torch.no_grad()
    def sample(
        self,
        request: Request,
        tokens: Tensor,
        around: Surroundings,
        generators: list[torch.Generator],
        temperature: float = 1.0,
    ) -> Array:
        """States [samples, AGENTS, STATE]. The temperature scales the starting noise."""
        with importing():
            from diffusers import FlowMatchEulerDiscreteScheduler

        scene = (torch.from_numpy(part).float()[None] for part in (around.road_features(), around.traffic_features()))
        given = Given(*padded([tokens], torch.device("cpu")), torch.tensor([request.actor_labels()]), *scene)

        def velocity(noisy: Tensor, timestep: Tensor) -> Tensor:
            sigma = timestep / TRAIN_TIMESTEPS
            return (noisy - self.denoiser(noisy[None], sigma[None], given)[0]) / sigma[:, None, None]

        noise = temperature * draw_noise(torch.Size((AGENTS, STATE)), generators)
        # The last level is one step above zero: the scheduler's own, 0.001, is lower than training reaches.
        scheduler = FlowMatchEulerDiscreteScheduler(shift_terminal=1 / SOLVER_STEPS)
        return sample(velocity, noise, scheduler, SOLVER_STEPS).double().numpy()


def _likeliest(labels: dict[str, tuple[str, ...]], logits: list[Tensor]) -> dict[str, str]:
    return {name: values[int(row.argmax())] for (name, values), row in zip(labels.items(), logits, strict=True)}
