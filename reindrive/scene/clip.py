"""The size of a clip, and the part of a scene that it shows."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from reindrive.config.errors import UserError, unknown
from reindrive.config.nodes import as_word
from reindrive.geometry import Camera
from reindrive.media import fit_image
from reindrive.scene.scene import Actor, Scene

MAX_FRAMES = 1001
MAX_SIDE_PX = 4096


class Unsuitable(UserError):
    """This part of this scene lacks what a scenario needs, which another may have."""


def camera_named(scene: Scene, name: str | None) -> str:
    """The scene's own spelling of a camera; by default its first."""
    found = [own for own in scene.cameras if own == name]
    found += [own for own in scene.cameras if name is None or as_word(own) == as_word(name)]
    if not found:
        raise UserError(unknown("camera", str(name), scene.cameras))
    return found[0]


def require_frames(name: str, frames: int) -> None:
    if frames % 4 != 1 or not 1 <= frames <= MAX_FRAMES:
        below = min(max((frames - 1) // 4 * 4 + 1, 1), MAX_FRAMES - 4)
        raise UserError(f"{name} is {frames}, but it must be 4k+1, up to {MAX_FRAMES}; use {below} or {below + 4}.")


@dataclass(frozen=True)
class Clip:
    """The size of each video."""

    frames: int = 9
    """Frames in a clip, of the form 4k+1."""
    height: int = 64
    """Rows, a multiple of 16."""
    width: int = 112
    """Columns, a multiple of 16."""

    def __post_init__(self) -> None:
        require_frames("clip.frames", self.frames)
        for name, side in (("height", self.height), ("width", self.width)):
            if side % 16 or not 16 <= side <= MAX_SIDE_PX:
                raise UserError(f"clip.{name} is {side}; use a multiple of 16 from 16 to {MAX_SIDE_PX}.")


@dataclass(frozen=True, eq=False)
class Shot:
    """One camera of a scene over a run of frames, at a clip's size."""

    camera_name: str
    camera: Camera
    frames: range

    @staticmethod
    def of(scene: Scene, clip: Clip, start: int = 0, camera: str | None = None) -> "Shot":
        name = camera_named(scene, camera)
        if not 0 <= start <= scene.frames - clip.frames:
            raise Unsuitable(
                f"the clip needs frames {start} to {start + clip.frames - 1}, but the scene has 0 to "
                f"{scene.frames - 1}; change start or lower clip.frames."
            )
        return Shot(name, scene.cameras[name].fitted(clip.height, clip.width), range(start, start + clip.frames))

    @property
    def window(self) -> slice:
        return slice(self.frames.start, self.frames.stop)

    def stacked(self, actors: Sequence[Actor]) -> tuple[Tensor, Tensor, Tensor]:
        """The actors' sizes [A, 3], and their poses [T, A, 4, 4] and presence [T, A] in these frames."""
        if not actors:
            return torch.zeros(0, 3), torch.zeros(len(self.frames), 0, 4, 4), torch.zeros(len(self.frames), 0).bool()
        return (
            torch.stack([actor.size_m for actor in actors]),
            torch.stack([actor.world_from_box[self.window] for actor in actors], dim=1),
            torch.stack([actor.present[self.window] for actor in actors], dim=1),
        )

    def recorded_image(self, scene: Scene, frame: int) -> Tensor:
        return fit_image(scene.image(self.camera_name, frame), self.camera.height, self.camera.width)

    def recorded_video(self, scene: Scene) -> Tensor:
        return torch.stack([self.recorded_image(scene, frame) for frame in self.frames])
