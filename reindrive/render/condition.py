"""What the generator and the reward are told about one clip."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from reindrive.render.points import Rendering
from reindrive.scene import Scene, Shot
from reindrive.scene.scene import PROMPT

BLANK = 128
"""Mid-grey is VACE's frame without guidance. Black would claim that nothing was observed there."""


@dataclass(frozen=True, eq=False)
class Condition:
    """Every tensor leads with the view axis V."""

    control: Tensor
    """uint8 [V, T, H, W, 3]: the pseudo-images."""
    reference: Tensor
    """uint8 [V, H, W, 3]: the clip's first recorded frame, unedited."""
    prompt: str
    boxes: Tensor
    """[V, T, A, 4]: each actor's visible left, top, right and bottom, or zeros."""
    actor_ids: tuple[str, ...]
    is_vehicle: Tensor
    """bool [A]."""
    geometry: Tensor | None = None
    """uint8 [V, T, H, W, 2]: nearness and opacity, where the control shows Gaussians and not LiDAR points."""

    @staticmethod
    def of(scene: Scene, shot: Shot, rendering: Rendering, prompt: str = PROMPT) -> "Condition":
        return Condition(
            control=rendering.rgb[None],
            reference=shot.recorded_image(scene, shot.frames[0])[None],
            prompt=prompt,
            boxes=rendering.visible_boxes(len(scene.actors))[None],
            actor_ids=tuple(actor.id for actor in scene.actors),
            is_vehicle=torch.tensor([actor.is_vehicle for actor in scene.actors], dtype=torch.bool),
        )

    def window(self, first: int, end: int, reference: Tensor) -> "Condition":
        """The frames from `first` up to `end`, with a reference image of their own."""
        control, boxes = self.control[:, first:end], self.boxes[:, first:end]
        geometry = None if self.geometry is None else self.geometry[:, first:end]
        return replace(self, control=control, boxes=boxes, reference=reference, geometry=geometry)

    def with_stride(self, stride: int) -> "Condition":
        """Keep the pseudo-image on every `stride`-th frame only."""
        control = torch.full_like(self.control, BLANK)
        control[:, ::stride] = self.control[:, ::stride]
        return replace(self, control=control)
