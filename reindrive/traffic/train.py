"""`reindrive traffic`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from reindrive.config.command import several
from reindrive.config.console import progress, say
from reindrive.config.errors import UserError, require_at_least
from reindrive.config.seeds import digest, seed_for, seeded
from reindrive.traffic.captions import caption, grammar, refusal
from reindrive.traffic.examples import Example, synthetic_examples
from reindrive.traffic.model import Architecture, TrafficModel
from reindrive.traffic.network import AGENTS, Given
from reindrive.traffic.recorded import recorded_examples
from reindrive.traffic.request import Request
from reindrive.traffic.tracks import STATE
from reindrive.traffic.words import TextEncoder, padded
from reindrive.training import Run, SupervisedConfig, fit

DRAWS = 4
"""Noisings of each example in a step. They share its text and scene, which cost the most."""
REFUSED_SHARE, TOKEN_NOISE = 0.22, 0.6


@dataclass(frozen=True, kw_only=True)
class TrafficConfig(SupervisedConfig):
    """Train text to traffic. The result is the folder OUTPUT, which `reindrive scenario` takes as --model."""

    captions: int = 24_000
    """Captions to draw, each with a scripted manoeuvre on a synthetic street."""
    logs: tuple[str, ...] = several(
        "Also learn from these Waymo motion or Argoverse 2 forecasting files or folders.", ()
    )
    architecture: Architecture = Architecture()
    reader_steps: int = 2000
    """Optimiser steps of the sentence reader; `steps` are the trajectory model's."""
    output: str = "runs/traffic"
    steps: int = 3500
    batch: int = 64
    optimizer: Literal["adam", "muon"] = "muon"
    learning_rate: float = 3e-3
    warmup_steps: int = 50
    decay_share: float = 0.7

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, captions=self.captions, reader_steps=self.reader_steps)


def train(config: TrafficConfig) -> dict[str, Any]:
    """Return `model`, its folder, and the numbers of `examples` and of `recorded_examples` among them."""
    folder, rng = Path(config.output).expanduser(), Random(seed_for(config.seed, "captions"))
    if (folder / "traffic.json").exists() and not (folder / "denoiser").is_dir():
        raise UserError(f"{folder} holds a model and no run to resume; choose another --output.")
    recorded = recorded_examples(config.logs, config.seed)
    inputs = {"captions": digest(grammar(), [example.request for example in recorded])}
    reading = Run(replace(config, output=str(folder / "reader"), steps=config.reader_steps), inputs)
    moving = Run(replace(config, output=str(folder / "denoiser")), inputs)
    encoder = TextEncoder(config.architecture.encoder, config.torch_device)
    words = sorted(word for word in encoder.tokenizer.get_vocab() if word.isalpha() and word.isascii())
    requests = [caption(rng, words) for _ in range(config.captions)]
    if not (examples := synthetic_examples(requests, config.seed) + recorded):
        raise UserError(f"none of {config.captions} captions could be performed; raise --captions.")
    requests += [refusal(rng, words) for _ in range(round(REFUSED_SHARE * config.captions))]
    tokens = embed(encoder, [r.text for r in (*requests, *(example.request for example in recorded))], config)
    torch.manual_seed(config.seed)
    model = TrafficModel(config.architecture, encoder.width).to(config.torch_device)
    fit_reader(reading, model, requests, tokens, config)
    fit_denoiser(moving, model, examples, tokens, config)
    moving.ranks.on_main(lambda: model.save(folder))
    say(f"Wrote {folder}")
    return {"model": str(folder), "examples": len(examples), "recorded_examples": len(recorded)}


def embed(encoder: TextEncoder, texts: list[str], config: TrafficConfig) -> dict[str, Tensor]:
    """Once for the whole run, in batches of like length."""
    texts = sorted(dict.fromkeys(texts), key=len)
    tokens: dict[str, Tensor] = {}
    encoder.model.to(config.dtype)
    for first in progress(range(0, len(texts), 64), "Captions"):
        tokens.update(zip(texts[first : first + 64], encoder(texts[first : first + 64]), strict=True))
    return tokens


def fit_reader(
    run: Run, model: TrafficModel, requests: list[Request], tokens: dict[str, Tensor], config: TrafficConfig
) -> None:
    """Noise on the tokens makes the reader answer alike for words that the encoder puts near each other."""
    device = config.torch_device
    sentence = torch.tensor([request.sentence_labels() for request in requests], device=device)
    actors = torch.tensor([request.actor_labels() for request in requests], device=device)
    noise = (TOKEN_NOISE * torch.randn(8192, model.text_width, generator=seeded("noise"))).to(device, config.dtype)

    def loss(which: list[int], text: Tensor, real: Tensor, generator: torch.Generator) -> Tensor:
        noised = text + noise[torch.randint(len(noise), real.shape, generator=generator)]
        return model.reader.loss(noised, real, sentence[which], actors[which])

    _fit(run, model.reader, [tokens[request.text] for request in requests], loss, config, "Reader")


def fit_denoiser(
    run: Run, model: TrafficModel, examples: list[Example], tokens: dict[str, Tensor], config: TrafficConfig
) -> None:
    device = config.torch_device
    labels = torch.tensor([example.request.actor_labels() for example in examples], device=device)
    states, road, traffic, ego_m = (
        torch.from_numpy(np.stack([getattr(example, name) for example in examples])).float().to(device)
        for name in ("states", "road", "traffic", "ego_m")
    )

    def loss(which: list[int], text: Tensor, real: Tensor, generator: torch.Generator) -> Tensor:
        noise = torch.randn(len(which), DRAWS, AGENTS, STATE, generator=generator).to(device)
        sigma = (torch.rand(len(which), DRAWS, generator=generator) + torch.arange(DRAWS)) / DRAWS
        given = Given(text, real, labels[which], road[which], traffic[which])
        return model.denoiser.loss(states[which], noise, sigma.to(device), given, ego_m[which])

    _fit(run, model.denoiser, [tokens[example.request.text] for example in examples], loss, config, "Trajectories")


def _fit(
    run: Run,
    network: nn.Module,
    texts: list[Tensor],
    loss: Callable[[list[int], Tensor, Tensor, torch.Generator], Tensor],
    config: TrafficConfig,
    label: str,
) -> None:
    """Each batch holds captions of like length, since padding would double the cost. So it is one item to `fit`."""
    rng = Random(config.seed)
    order = sorted(range(len(texts)), key=lambda index: len(texts[index]) + rng.uniform(0, 10))
    batches = [order[first : first + config.batch] for first in range(0, len(order), config.batch)]

    def of_batch(indices: list[int], generators: list[torch.Generator]) -> Tensor:
        which = batches[indices[0]]
        with config.autocast():
            return loss(which, *padded([texts[n] for n in which], config.torch_device, config.dtype), generators[0])

    with run:
        run.start(network)
        fit(run, replace(config, batch=1), len(batches), of_batch, label)
