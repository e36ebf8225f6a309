"""Training clips, rendered and encoded once into one shard per scene."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from reindrive.completion import completion_digest
from reindrive.config.console import progress
from reindrive.config.errors import Problems, reading
from reindrive.config.files import FORMAT_VERSIONS, digest_of, staged
from reindrive.config.parallel import in_workers
from reindrive.config.ranks import Ranks
from reindrive.config.seeds import digest
from reindrive.data_builders.clips import ClipSampling, TrainingClip, training_clips
from reindrive.generators.base import Generator, Prepared
from reindrive.logs import scene_digest
from reindrive.scene import Clip
from reindrive.scene.scene import PROMPT


class LatentCache:
    """Examples of (clean latents, prepared condition), read from disk as they are needed.

    A shard is named after all that it depends on, and is whole or absent, so filling resumes and runs may share shards.
    """

    def __init__(
        self, folder: Path, sources: list[str], model: str, clip: Clip, sampling: ClipSampling, seed: int
    ) -> None:
        settings = (
            FORMAT_VERSIONS["latents"],
            digest_of(model),
            completion_digest(sampling.completion),
            clip,
            sampling,
            seed,
        )
        self.files = {source: folder / f"{digest(scene_digest(source), *settings)}.safetensors" for source in sources}
        self.render = partial(_clips_or_problems, clip=clip, sampling=sampling, seed=seed)
        self.sampling, self._shards, self._starts = sampling, list(self.files.values()), [0]

    def __len__(self) -> int:
        return self._starts[-1]

    def missing(self) -> list[str]:
        return [source for source, file in self.files.items() if not file.exists()]

    def bytes_to_write(self, latent_bytes: int) -> int:
        """At most: a short scene has fewer clips."""
        return len(self.missing()) * self.sampling.per_scene * (1 + self.sampling.variants) * latent_bytes

    def fill(self, generator: Generator, ranks: Ranks, workers: int | None) -> None:
        """Each rank encodes its share of the scenes that have no shard. A bad scene costs none of the others."""
        missing, problems = ranks.share(ranks.on_main(self.missing)), Problems()
        encoded = progress(self.encode(generator, missing, workers), "Encoding scenes", len(missing))
        for source, (latents, messages) in zip(missing, encoded, strict=True):
            problems.messages += messages
            if not messages:
                with staged(self.files[source]) as new:
                    save_file(latents, new)
        problems.messages = ranks.joined(problems.messages)
        problems.raise_any()
        self._starts = [0]
        for file in self._shards:
            with reading(file, "Delete it, and it is made again.", SafetensorError), safe_open(file, "pt") as stored:
                self._starts.append(len(self) + stored.get_slice("control").get_shape()[0])

    def encode(
        self, generator: Generator, sources: Sequence[str], workers: int | None
    ) -> Iterator[tuple[dict[str, Tensor], list[str]]]:
        """For each scene, its shard or its problems."""
        for clips, messages in in_workers(self.render, sources, workers):
            yield {} if messages else _encoded(generator, clips), messages

    def batch(self, generator: Generator, indices: list[int]) -> tuple[Tensor, Prepared]:
        rows = []
        for index in indices:
            shard = bisect_right(self._starts, index) - 1
            row = index - self._starts[shard]
            with safe_open(self._shards[shard], "pt") as stored:
                rows.append(
                    (stored.get_slice("clean")[row // self.sampling.variants], stored.get_slice("control")[row])
                )
        clean, control = (torch.stack(column).float() for column in zip(*rows, strict=True))
        clean[:, :, : generator.grid.reference_frames] = control[:, : clean.shape[1], : generator.grid.reference_frames]
        return clean, generator.prepare_encoded(control, PROMPT)


def _clips_or_problems(
    source: str, clip: Clip, sampling: ClipSampling, seed: int
) -> tuple[list[TrainingClip], list[str]]:
    clips, problems = [], Problems()
    with problems.at():
        clips = training_clips(source, clip, sampling, seed)
    return clips, problems.messages


def _encoded(generator: Generator, clips: list[TrainingClip]) -> dict[str, Tensor]:
    """Only the pseudo-images' latents are stored. The rest of VACE's control, five times as large, is constant."""
    conditions = [condition for clip in clips for condition in clip.conditions]
    videos = torch.stack([clip.video for clip in clips])
    control = generator.encode(torch.cat([c.control for c in conditions]), torch.cat([c.reference for c in conditions]))
    latents = {"clean": generator.encode(videos, videos[:, 0]), "control": control}
    return {name: value.half().cpu().contiguous() for name, value in latents.items()}
