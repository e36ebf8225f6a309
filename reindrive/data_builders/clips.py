"""Unedited clips of recorded drives: pseudo-images beside the video that the camera saw."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from reindrive.completion import DEFAULT_COMPLETION, complete_vehicles, find_completion
from reindrive.config.errors import Problems, UserError, require_at_least
from reindrive.config.seeds import seeded
from reindrive.data_builders.masking import masked
from reindrive.logs import count_frames, expand_sources, open_scene
from reindrive.render import Condition, Rendering, render_points
from reindrive.scene import Clip, Scene, Shot

STRIDES = (1, 2, 4)
"""A clip keeps its pseudo-image on every frame, every second or every fourth."""
FRONT_CAMERAS = 3
"""Readers list these first."""


@dataclass(frozen=True, eq=False)
class TrainingClip:
    video: Tensor
    conditions: list[Condition]
    """Variants of one rendering, each with its own masks, stride and reference image."""


@dataclass(frozen=True)
class ClipSampling:
    """How training clips are drawn from each scene."""

    per_scene: int = 32
    """Clips per scene, spread over its cameras and frames; fewer if the scene has fewer."""
    cameras: int = FRONT_CAMERAS
    """How many of each scene's cameras to use, from the first. In the public data sets the first three face forward."""
    variants: int = 4
    """Draws of masks and dropped frames per clip."""
    drop_share: float = 0.25
    """The share of variants that keep only every second or fourth pseudo-image, as triplets will."""
    hidden_share: float = 0.3
    """The share of vehicles that have a side blackened, as the sides are that an edit turns to the camera."""
    reference_within: int = 10
    """The reference image is another frame, up to this many from the clip's first. At 0 it is the first, and the model
    learns to copy it over any edit."""
    completion: str = DEFAULT_COMPLETION
    """What fills the unseen sides of vehicles: none, mirror, nano or a folder written by `reindrive completion`."""

    def __post_init__(self) -> None:
        require_at_least(1, per_scene=self.per_scene, cameras=self.cameras, variants=self.variants)
        require_at_least(0, drop_share=self.drop_share, hidden_share=self.hidden_share)
        require_at_least(0, reference_within=self.reference_within)
        find_completion(self.completion)


def usable_sources(scenes: Iterable[str], clip: Clip) -> list[str]:
    """One source per scene, having named all those that are too short for a clip."""
    sources, problems = expand_sources(scenes), Problems()
    for source in sources:
        with problems.at():
            if (frames := count_frames(source)) < clip.frames:
                raise UserError(f"{source} has {frames} frames; leave it out, or lower clip.frames from {clip.frames}.")
    problems.raise_any()
    return sources


def recorded_shots(
    source: str, clip: Clip, count: int, seed: int, completion: str = DEFAULT_COMPLETION, cameras: int = FRONT_CAMERAS
) -> Iterator[tuple[Scene, Shot]]:
    """Up to `count` different shots of a scene, each with the scene as completed for it.

    Half are of the first camera, which scenarios use by default.
    """
    scene = open_scene(source)
    first, *others = list(scene.cameras)[:cameras]
    choices = [(camera, start) for camera in (first, *others) for start in range(scene.frames - clip.frames + 1)]
    weights = torch.tensor([1 if camera == first else 1 / len(others) for camera, _ in choices], dtype=torch.float32)
    for choice in weights.multinomial(min(count, len(choices)), generator=seeded(seed, "shots", scene.source)):
        camera, start = choices[choice]
        shot = Shot.of(scene, clip, start, camera)
        yield complete_vehicles(scene, shot, completion), shot


def training_clips(source: str, clip: Clip, sampling: ClipSampling, seed: int) -> list[TrainingClip]:
    clips, shots = [], recorded_shots(source, clip, sampling.per_scene, seed, sampling.completion, sampling.cameras)
    for number, (scene, shot) in enumerate(shots):
        rendering, generator = render_points(scene, shot), seeded(seed, "masks", scene.source, number)
        whole = Condition.of(scene, shot, rendering)
        conditions = [_variant(whole, scene, shot, rendering, sampling, generator) for _ in range(sampling.variants)]
        clips.append(TrainingClip(shot.recorded_video(scene), conditions))
    return clips


def _variant(
    whole: Condition, scene: Scene, shot: Shot, rendering: Rendering, sampling: ClipSampling, generator: torch.Generator
) -> Condition:
    hidden = whole.is_vehicle & (torch.rand(len(scene.actors), generator=generator) < sampling.hidden_share)
    first, reach = shot.frames[0], sampling.reference_within
    near = [frame for frame in range(scene.frames) if 0 < abs(frame - first) <= reach] or [first]
    reference = shot.recorded_image(scene, near[torch.randint(len(near), (), generator=generator)])
    control = masked(rendering, generator, hidden.nonzero()[:, 0]).rgb
    odds = torch.tensor([max(1 - sampling.drop_share, 0), sampling.drop_share / 2, sampling.drop_share / 2])
    stride = STRIDES[odds.multinomial(1, generator=generator)]
    return replace(whole, control=control[None], reference=reference[None]).with_stride(stride)
