"""Videos of all cameras: FrozenDrive frame after frame, and Panacea in one stage or two."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from reindrive.config.seeds import seeded
from reindrive.diffusion import draw_noise
from reindrive.generate.sampling import window_starts
from reindrive.generators.surround.model import Surround
from reindrive.render.layout import Layout
from reindrive.scene.rig import Rig

Keys = tuple[int | str, ...]


@dataclass(frozen=True, eq=False)
class Request:
    """B clips of one rig and length."""

    layout: Layout
    """Stacked."""
    rig: Rig
    prompts: list[str]
    keys: Sequence[Keys]
    """These decide each clip's noise."""
    first_images: Tensor | None = None
    """uint8 [B, V, H, W, 3]: recorded frames to start from."""


@dataclass(frozen=True, eq=False)
class SurroundSampler:
    model: Surround
    solver_steps: int
    guidance: float
    across_frames: bool = True
    """False draws each frame alone."""
    redraws_first: bool = False
    """Keep the video stage's own copy of the image stage's frame, to measure that stage by itself."""

    @torch.no_grad()
    def __call__(self, request: Request) -> Tensor:
        """uint8 [B, T, V, H, W, 3], on the CPU."""
        backbone, card, frames = self.model.backbone, self.model.card, request.layout.planes.shape[1]
        given = None if request.first_images is None else backbone.encode(request.first_images)[:, None]
        if card.stage == "image" or not self.across_frames or frames == 1:
            parts = [self.frame(request, 0, None) if given is None else given]
            for frame in range(1, frames):
                refers = self.across_frames and card.method == "frozendrive"
                parts.append(self.frame(request, frame, parts[-1] if refers else None))
        else:
            parts = self._windows(request, given)
        return torch.cat([backbone.decode(part).cpu() for part in parts], dim=1)

    def frame(self, request: Request, frame: int, previous: Tensor | None) -> Tensor:
        """One frame's latents [B, 1, V, C, h, w]. FrozenDrive may be given those of the frame before."""
        model, layout, reference = self.model, request.layout.frames(frame, frame + 1), None
        if previous is not None:
            before = model.hints(request.layout.frames(frame - 1, frame).at_rest(), request.rig, request.prompts)
            reference = previous, self._noise(request, 1, "previous", frame), before
        hints = model.hints(layout, request.rig, request.prompts)
        noise = self._noise(request, 1, "frame", frame)
        return model.solve(noise, hints, self.solver_steps, self.guidance, reference)

    def _windows(self, request: Request, given: Tensor | None) -> list[Tensor]:
        """Each window of the trained length goes on from a frame of the one before."""
        model, frames = self.model, request.layout.planes.shape[1]
        length, done = min(model.card.clip.frames, frames), list[Tensor]()
        if given is None and model.card.stage == "video":
            given = self.frame(request, 0, None)
        for start in window_starts(frames, length):
            first = done[start] if start else given
            layout, linked = request.layout.frames(start, start + length), torch.ones(len(request.prompts))
            hints = model.hints(layout, request.rig, request.prompts, linked, None if first is None else first[:, 0])
            noise = self._noise(request, length, "window", start)
            done += model.solve(noise, hints, self.solver_steps, self.guidance).split(1, dim=1)[len(done) - start :]
        if given is None or request.first_images is not None or self.redraws_first:
            return done  # a recorded frame may be in another weather than the prompt's
        return [given, *done[1:]]

    def _noise(self, request: Request, frames: int, *purpose: int | str) -> Tensor:
        backbone, (views, _, height, width) = self.model.backbone, request.layout.planes.shape[2:]
        size = (backbone.unet.config.in_channels, height // backbone.cell_px, width // backbone.cell_px)
        seeds = [seeded(*keys, *purpose) for keys in request.keys]
        return draw_noise(torch.Size((frames, views, *size)), seeds).to(self.model.device)
