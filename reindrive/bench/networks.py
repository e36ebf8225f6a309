"""The benchmarks that run the generator. Each goes through the product's own code, on either side's generator."""

from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import torch
from torch import Tensor

from reindrive.bench.sides import Side, scratch_run
from reindrive.bench.timing import Probes, Timing, timed
from reindrive.config.seeds import seeded
from reindrive.config.stopwatch import Stopwatch
from reindrive.data_builders.triplets import TripletConfig, ladders
from reindrive.diffusion import draw_noise
from reindrive.rl.config import RlConfig
from reindrive.sft.train import SftConfig
from reindrive.sft.wan import flow_matching_loss

FEW = 2
"""Samples for warming up, and for what would take too long whole at the paper's size."""


def forward(side: Side, repeats: int) -> Timing:
    """One sample through the transformer, with its LoRA."""
    config = side.config("rl", RlConfig)
    generator, batch = side.policy(config).generator, config.micro_batch
    prepared = generator.prepare(side.clip(config.clip)[0])
    noisy = draw_noise(prepared.latent_shape, [seeded(n) for n in range(batch)]).to(config.torch_device)

    @torch.no_grad()
    def work(_: Stopwatch) -> None:
        generator.predict(noisy, torch.full((batch,), 500.0, device=noisy.device), prepared)

    timing = timed(work, work, _probes(generator), 2 * repeats + 3, side.on_gpu)
    return replace(timing, phases={name: seconds / batch for name, seconds in timing.phases.items()})


def step(side: Side, repeats: int) -> Timing:
    """A step past the first, so that the old and reference passes count, on a condition not met before."""
    whole = side.config("rl", RlConfig)
    whole = replace(whole, reward=replace(whole.reward, threshold=0.5))  # a tied group would skip its update
    small = replace(whole, group=FEW)
    config = whole
    if side.is_baseline and side.size == "paper":
        config = replace(small, nft=replace(small.nft, timesteps=min(FEW, small.nft.timesteps)))
    # A batch of another size would compile again, so only single samples can warm up on less than a whole step.
    first = replace(small, solver_steps=1, nft=replace(small.nft, timesteps=1))
    first = first if side.is_baseline or whole.micro_batch == 1 or not whole.compiles else whole
    condition, numbers = side.clip(config.clip)[0], count(1)
    with side.trainer(config, [replace(condition) for _ in range(repeats + 2)]) as trainer:

        def work(settings: RlConfig, steps: int, clock: Stopwatch) -> None:
            for _ in range(steps):
                trainer.config, trainer.run.step = settings, next(numbers)
                trainer.step(trainer.run.step, clock)

        probes = _probes(trainer.policy.generator) | {"judge": (trainer.judge.judge, "embed")}
        probes |= {"backward": (trainer.run.back_end, "backward"), "optimiser": (trainer.run.back_end, "step")}
        before = 2 if whole.compiles and not side.is_baseline else 1  # the second has the old and reference passes
        timing = timed(partial(work, config, 1), partial(work, first, before), probes, repeats, side.on_gpu)
        if sum(step > before for step, _ in trainer.run.history["train/loss"]) != repeats:
            raise RuntimeError("a timed step made no update, so its time says nothing")
    once = ("update/encoder", "update/optimiser")
    per_sample = tuple(name for name in timing.phases if not name.startswith("update"))
    timing = timing.scaled(config.group, whole.group, "samples", once)
    return timing.scaled(config.nft.timesteps, whole.nft.timesteps, "trained timesteps", once + per_sample)


def sft(side: Side, repeats: int) -> Timing:
    """One optimiser step of full fine-tuning. We read cached latents; the baseline encodes its clips."""
    config = side.config("sft", SftConfig, "--scenes", "unused")
    generator, (condition, video) = side.generator(config, full_training=True), side.clip(config.clip)
    batch, size = FEW if side.size == "paper" else config.batch, config.micro_batch
    videos, controls = (clip.expand(size, -1, -1, -1, -1) for clip in (video, condition.control))

    def encoded() -> tuple[Tensor, Tensor]:
        return generator.encode(videos, videos[:, 0]), generator.encode(controls, videos[:, 0])

    cached = [latents.cpu() for latents in encoded()]

    def one_pass() -> Tensor:
        clean, control = encoded() if side.is_baseline else cached
        prepared, seeds = generator.prepare_encoded(control, condition.prompt), [seeded(n) for n in range(size)]
        return flow_matching_loss(generator, clean, prepared, seeds, config.noise_shift)

    with scratch_run(config) as run:
        run.start(generator.network.requires_grad_(True))
        probes = _probes(generator) | {"backward": (run.back_end, "backward"), "optimiser": (run.back_end, "step")}
        passes = [one_pass] * max(batch // size, 1)
        timing = timed(
            lambda _: run.update(passes, one_pass),
            lambda _: run.update(passes[:1], one_pass),
            probes,
            repeats,
            side.on_gpu,
        )
    return timing.scaled(len(passes) * size, config.batch, "samples", once=("optimiser",))


def triplets(side: Side, repeats: int) -> Timing:
    """One clip's three videos and their crops."""
    config = side.config("triplets", TripletConfig, "--scenes", "unused")
    generator, (condition, video) = side.generator(config), side.clip(config.clip)

    def work(settings: TripletConfig, _: Stopwatch) -> None:
        if not list(ladders(generator, condition, video, settings, "bench")):
            raise RuntimeError("the clip gave no triplet, so its time says nothing")

    return timed(
        partial(work, config), partial(work, replace(config, solver_steps=1)), _probes(generator), repeats, side.on_gpu
    )


def _probes(generator: Any) -> Probes:
    vae = generator.vae
    return {"transformer": (generator.network, "forward"), "encoder": (vae, "encode"), "decoder": (vae, "decode")}
