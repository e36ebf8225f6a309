"""Recorded clips of all cameras with their layouts, rendered once into one compressed shard per scene."""

import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import torch
from torch import Tensor

from reindrive.config.console import progress
from reindrive.config.errors import Problems, reading
from reindrive.config.files import FORMAT_VERSIONS, staged
from reindrive.config.parallel import in_workers
from reindrive.config.ranks import Ranks
from reindrive.config.seeds import digest, seeded
from reindrive.data_builders.surround_cases import Staging
from reindrive.logs import open_shapes, scene_digest
from reindrive.render.layout import CLASSES, Layout, class_of
from reindrive.scene import Clip

BYTES_PER_PIXEL = 4
"""Of a shard, at most: 3 for the image, and layouts are mostly empty."""
KEPT_BYTES = 4 * 2**30


@dataclass(frozen=True, eq=False)
class SurroundClip:
    latents: Tensor
    """[T, V, C, h, w]."""
    layout: Layout
    caption: str


class SurroundClips:
    """A shard is named after all that it depends on. No model is among that, so every method and stage may share it."""

    def __init__(self, folder: Path, sources: list[str], clip: Clip, per_scene: int, seed: int) -> None:
        self.settings = (FORMAT_VERSIONS["layouts"], clip, per_scene, seed)
        self.files = {source: folder / f"{digest(scene_digest(source), *self.settings)}.npz" for source in sources}
        self.counts = torch.zeros(len(CLASSES))
        """Of each class's boxes, over all frames."""
        self._places: list[tuple[Path, int, str]] = []
        self._kept: dict[int, SurroundClip] = {}

    def __len__(self) -> int:
        return len(self._places)

    def missing(self) -> list[str]:
        return [source for source, file in self.files.items() if not file.exists()]

    def bytes_to_write(self, views: int) -> int:
        _, clip, per_scene, _ = self.settings
        return len(self.missing()) * per_scene * clip.frames * views * clip.height * clip.width * BYTES_PER_PIXEL

    def fill(self, ranks: Ranks, workers: int | None) -> None:
        """Each rank renders its share of the scenes that have no shard. A bad scene costs none of the others."""
        missing, problems = ranks.share(ranks.on_main(self.missing)), Problems()
        rendered = progress(in_workers(self._write, missing, workers), "Rendering scenes", len(missing))
        problems.messages = ranks.joined([message for messages in rendered for message in messages])
        problems.raise_any()
        for file in self.files.values():
            facts = json.loads(_read(file, "facts")[0].tobytes())
            self._places += [(file, number, facts["caption"]) for number in range(facts["clips"])]
            self.counts += torch.tensor(facts["counts"])

    def clip(self, index: int, encode: Callable[[Tensor], Tensor]) -> SurroundClip:
        """On the device of its latents, where as many stay as fit in `KEPT_BYTES`."""
        if index in self._kept:
            return self._kept[index]
        file, number, caption = self._places[index]
        names = ("images", "planes", "ego_from_pixel", "previous_from_ego")
        images, *layout = map(torch.from_numpy, _read(file, *(f"{number}.{name}" for name in names)))
        latents = encode(images)
        clip = SurroundClip(latents, Layout(*layout).to(latents.device), caption)
        if len(self._kept) * (latents.nbytes + clip.layout.planes.nbytes) < KEPT_BYTES:
            self._kept[index] = clip
        return clip

    def _write(self, source: str) -> list[str]:
        _, clip, per_scene, seed = self.settings
        with (problems := Problems()).at():
            scene, arrays, counts = open_shapes(source), dict[str, Any](), [0] * len(CLASSES)
            starts = torch.randperm(scene.frames - clip.frames + 1, generator=seeded(seed, "starts", scene.source))
            for number, start in enumerate(chosen := starts[:per_scene].tolist()):
                staging = Staging.of(scene, clip, start)
                tensors = {"images": staging.recorded(), **vars(staging.layout)}
                arrays |= {f"{number}.{name}": tensor.numpy() for name, tensor in tensors.items()}
                for actor in scene.actors:
                    counts[class_of(actor.category)] += int(actor.present[staging.shots[0].window].sum())
            facts = json.dumps({"clips": len(chosen), "caption": scene.caption, "counts": counts})
            with staged(self.files[source]) as new:
                np.savez_compressed(new, facts=np.frombuffer(facts.encode(), np.uint8), **arrays)
        return problems.messages


def _read(file: Path, *names: str) -> list[np.ndarray]:
    with reading(file, "Delete it, and it is made again.", BadZipFile, EOFError, zlib.error), np.load(file) as stored:
        return [stored[name] for name in names]
