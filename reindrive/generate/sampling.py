"""One video of a condition of any length: window by window, keeping the best of N samples of each."""

from dataclasses import dataclass

import torch
from torch import Tensor

from reindrive.config.seeds import seeded
from reindrive.generators.base import Generator, sample_latents
from reindrive.render import Condition
from reindrive.reward.pairwise import PairwiseReward


@dataclass(frozen=True)
class Window:
    first_frame: int
    chosen: int
    """Which of the samples was kept."""
    preferences: list[float]
    """Each sample's area-weighted mean probability of beating the others; empty if nothing was judged."""


@dataclass(frozen=True, eq=False)
class Sampler:
    generator: Generator
    window_frames: int
    solver_steps: int
    best_of: int = 1
    reward: PairwiseReward | None = None

    def __call__(self, condition: Condition, *keys: int | str) -> tuple[Tensor, list[Window]]:
        """The video [T, H, W, 3], whose noise `keys` decide, and what was chosen in each window."""
        video, windows, done = torch.empty_like(condition.control[0]), [], 0
        for first in window_starts(len(video), self.window_frames):
            end = first + self.window_frames
            # A later window continues from the frame that was generated, since the recorded one shows no edit.
            part = condition.window(first, end, video[first][None] if first else condition.reference)
            # The very first sample has the same noise whatever the length and the number of samples.
            seeds = [seeded(*keys, *((first, n) if first or n else ())) for n in range(self.best_of)]
            latents = sample_latents(self.generator, self.generator.prepare(part), seeds, self.solver_steps)
            samples = self.generator.decode(latents)
            preferences = self._preferences(samples, part)
            chosen = preferences.index(max(preferences)) if preferences else 0
            video[done:end], done = samples[chosen, done - first :], end
            windows.append(Window(first, chosen, preferences))
        return video, windows

    def _preferences(self, samples: Tensor, condition: Condition) -> list[float]:
        """Probabilities, where RL's thresholded win rates would often tie."""
        if self.reward is None or not len(units := self.reward.units(samples[0], condition)):
            return []
        beats = units.area_weighted(self.reward.preferences(samples, units).float())
        return list(((beats.sum(1) - beats.diagonal()) / (len(samples) - 1)).tolist())


def window_starts(frames: int, window_frames: int) -> list[int]:
    """Each window begins on the last frame of the one before. The final one begins earlier if it would overrun."""
    last = frames - window_frames
    return [*range(0, last, max(window_frames - 1, 1)), last]
