"""Gaussian conditions with a recorded video as their answer.

Only the recorded path has true images, and Gaussians drawn from where they were seen have no faults. So the rig is
drawn some metres aside, and what it sees there is reconstructed and drawn back on the path.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import torch
from torch import Tensor

from reindrive.config.files import FORMAT_VERSIONS, digest_of
from reindrive.config.ranks import Ranks
from reindrive.config.seeds import digest, seeded
from reindrive.data_builders.clips import ClipSampling
from reindrive.data_builders.gaussians import as_control, load_reconstructor, splat
from reindrive.data_builders.latents import LatentCache
from reindrive.generators.base import Generator
from reindrive.generators.guides import with_geometry
from reindrive.reconstruction.network import Reconstructor, find_reconstruction
from reindrive.reconstruction.takes import TakeCache, Takes
from reindrive.reconstruction.views import Views
from reindrive.render.gaussians import Splats


def draw_shifts(seeds: list[torch.Generator], frames: int, most_m: float) -> Tensor:
    """[N, T]: metres to the left. Half hold from the first frame, and half grow from nothing, as a lane change does."""
    amount, kind = torch.stack([torch.rand(2, generator=seed) for seed in seeds]).unbind(1)
    return most_m * (2 * amount[:, None] - 1) * torch.where(kind[:, None] < 0.5, 1, torch.linspace(0, 1, frames))


def draw_references(videos: Tensor, seeds: list[torch.Generator]) -> Tensor:
    """Any frame of each video [N, T, ...]. A model that always had the first would copy it over the shift."""
    frames = [int(torch.randint(videos.shape[1], (), generator=seed)) for seed in seeds]
    return torch.stack([video[frame] for video, frame in zip(videos, frames, strict=True)])


def seen_aside(network: Reconstructor, takes: Takes, shifts_m: Tensor) -> tuple[Views, Splats]:
    """What the whole rig sees when moved, led by [N * T, V]."""
    views = takes.moments
    moved = views.viewpoints.moved((takes.left * shifts_m.to(takes.left.device)[..., None]).flatten(0, 1))
    aside = Views.rendered(splats := splat(network, views, moved), moved)
    return replace(aside, present=aside.present & views.present), splats


def seen_back(network: Reconstructor, aside: Views, takes: Takes) -> tuple[Tensor, Tensor]:
    """The colour and the geometry [N, T, H, W, ...] that the views aside give each take's own camera."""
    own = takes.moments[:, :1].viewpoints
    rgb, geometry = (x[:, 0].unflatten(0, takes.left.shape[:2]) for x in as_control(splat(network, aside, own)))
    return rgb, geometry


class RoundTripCache(LatentCache):
    """Encoded round trips. Both guides are stored, so models that read fewer share the shards."""

    def __init__(
        self, folder: Path, takes: TakeCache, model: str, reconstruction: str, shift_m: float, sampling: ClipSampling
    ) -> None:
        weights = digest_of(model), digest_of(find_reconstruction(reconstruction))
        settings = (FORMAT_VERSIONS["latents"], *weights, shift_m, sampling.variants)
        self.files = {source: folder / f"{digest(name, *settings)}.safetensors" for source, name in takes.names.items()}
        self.folder, self.takes, self.reconstruction, self.shift_m = folder, takes, reconstruction, shift_m
        self.sampling, self._shards, self._starts = sampling, list(self.files.values()), [0]

    def bytes_to_write(self, latent_bytes: int) -> int:
        """Each guide has as many channels as Wan's latents."""
        encoded = len(self.missing()) * self.sampling.per_scene * (1 + 3 * self.sampling.variants) * latent_bytes
        return encoded + self.takes.bytes_to_write(self.folder)

    def fill(self, generator: Generator, ranks: Ranks, workers: int | None) -> None:
        self.takes.fill(self.folder, ranks, workers, generator.compute.torch_device)
        super().fill(generator, ranks, workers)

    def encode(
        self, generator: Generator, sources: Sequence[str], workers: int | None
    ) -> Iterator[tuple[dict[str, Tensor], list[str]]]:
        network = load_reconstructor(self.reconstruction, generator.compute.torch_device)
        return ((self._shard(generator, network, source), []) for source in sources)

    def _shard(self, generator: Generator, network: Reconstructor, source: str) -> dict[str, Tensor]:
        own, clean, control = self.takes.of_scene(source), [], []
        rows = list(product(own, range(self.sampling.variants)))
        for first in range(0, len(rows), size := generator.compute.micro_batch):
            part = rows[first : first + size]
            takes = self.takes.batch([index for index, _ in part], generator.compute.torch_device)
            seeds = [seeded(self.takes.names[source], index - own.start, variant) for index, variant in part]
            videos = takes.views.rgb[:, :, 0]
            aside, _ = seen_aside(network, takes, draw_shifts(seeds, videos.shape[1], self.shift_m))
            rgb, geometry = seen_back(network, aside, takes)
            latents = generator.encode(rgb, draw_references(videos, seeds))
            control.append(with_geometry(latents, geometry, generator.grid).half().cpu())
            if new := [row for row, (_, variant) in enumerate(part) if not variant]:
                clean.append(generator.encode(videos[new], videos[new, 0]).half().cpu())
        return {"clean": torch.cat(clean).contiguous(), "control": torch.cat(control).contiguous()}
