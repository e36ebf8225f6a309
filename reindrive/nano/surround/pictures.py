"""Single pictures of the synthetic world in every weather."""

from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from reindrive.config.console import progress
from reindrive.config.files import staged
from reindrive.config.parallel import in_workers
from reindrive.config.seeds import seeded
from reindrive.logs.synthetic import read_unswept
from reindrive.logs.synthetic.variants import TIMES, WEATHERS, Variant
from reindrive.scene import Clip, Shot

VARIANTS = [Variant(True, time, weather) for time in TIMES for weather in WEATHERS]
ODDS = torch.outer(torch.tensor([0.6, 0.12, 0.28]), torch.tensor([0.5, 0.15, 0.23, 0.12])).flatten()
PER_SCENE, SCENES_PER_JOB = 4, 25
STILL = Clip(frames=1)


@dataclass(frozen=True, eq=False)
class Pictures:
    images: Tensor
    """uint8 [N, H, W, 3]."""
    variants: Tensor
    """[N]: an index into `VARIANTS`."""

    @staticmethod
    def cached(file: Path, seeds: range, workers: int | None) -> "Pictures":
        if not file.exists():
            jobs = [seeds[first : first + SCENES_PER_JOB] for first in range(0, len(seeds), SCENES_PER_JOB)]
            images, variants = zip(*progress(in_workers(_pictures, jobs, workers), "Pictures", len(jobs)), strict=True)
            with staged(file) as new:
                save_file({"images": torch.cat(images), "variants": torch.cat(variants)}, new)
        return Pictures(**load_file(file))


def _pictures(seeds: range) -> tuple[Tensor, Tensor]:
    images, variants = [], []
    for seed in seeds:
        generator = seeded("pictures", seed)
        variant = int(ODDS.multinomial(1, generator=generator))
        scene = read_unswept(f"synthetic:{seed}{VARIANTS[variant]}")
        for choice in torch.randperm(scene.frames * len(scene.cameras), generator=generator)[:PER_SCENE].tolist():
            frame, camera = divmod(choice, len(scene.cameras))
            images.append(Shot.of(scene, STILL, frame, list(scene.cameras)[camera]).recorded_image(scene, frame))
            variants.append(variant)
    return torch.stack(images), torch.tensor(variants)
