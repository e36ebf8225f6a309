"""Training clips, rendered and encoded once into one file per scene."""

from functools import partial
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from reindrive.config.console import progress
from reindrive.config.files import digest_of, staged
from reindrive.config.parallel import in_workers
from reindrive.config.seeds import digest
from reindrive.data_builders.clips import ClipSampling, TrainingClip, training_clips
from reindrive.generators.base import Generator, Prepared
from reindrive.scene import Clip


class LatentCache:
    """Examples of (clean latents, prepared condition), read from disk as they are needed."""

    def __init__(
        self, folder: Path, sources: list[str], model: str, clip: Clip, sampling: ClipSampling, seed: int
    ) -> None:
        settings = (digest_of(model), clip, sampling, seed)
        self.files = {source: folder / f"{digest(digest_of(source), *settings)}.safetensors" for source in sources}
        self.render = partial(training_clips, clip=clip, sampling=sampling, seed=seed)
        self.examples: list[tuple[Path, int, int]] = []

    def fill(self, generator: Generator, workers: int | None) -> None:
        """Encode the scenes that have no file yet."""
        missing = [source for source, file in self.files.items() if not file.exists()]
        rendered = in_workers(self.render, missing, workers)
        for source, clips in zip(missing, progress(rendered, "Encoding scenes", len(missing)), strict=True):
            with staged(self.files[source]) as new:
                save_file(_encoded(generator, clips), new)
        self.examples = []
        for file in self.files.values():
            with safe_open(file, "pt") as stored:
                count, variants = stored.get_slice("control").get_shape()[:2]
            self.examples += [(file, number, variant) for number in range(count) for variant in range(variants)]

    def batch(self, indices: list[int]) -> tuple[Tensor, Prepared]:
        rows = []
        for file, number, variant in (self.examples[index] for index in indices):
            with safe_open(file, "pt") as stored:
                control = stored.get_slice("control")[number, variant]
                rows.append((stored.get_slice("clean")[number], control, stored.get_slice("text")[0]))
        clean, control, text = (torch.stack(column).float() for column in zip(*rows, strict=True))
        return clean, Prepared(control, text, clean.shape[1:])


def _encoded(generator: Generator, clips: list[TrainingClip]) -> dict[str, Tensor]:
    prepared = generator.prepare(*(condition for clip in clips for condition in clip.conditions))
    videos = torch.stack([clip.video for clip in clips])
    clean, control = generator.encode(videos, videos[:, 0]), prepared.control.unflatten(0, (len(clips), -1))
    return {"clean": clean.half().cpu().contiguous(), "control": control.half().cpu(), "text": prepared.text.cpu()}
