"""A unit is one vehicle in one frame: a window that is cut from every video of a group."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from reindrive.render.condition import Condition

MIN_SIZE_PX = 12
"""A box with less area than a square of this side, or under half as thick, shows too little to judge."""
CONTEXT = 0.08
"""How far a window reaches beyond its box on each side, as a share of the box. The outline is what melts first."""


@dataclass(frozen=True, eq=False)
class Units:
    frame: Tensor
    """[M]."""
    box: Tensor
    """[M, 4]: left, top, right and bottom in pixels."""
    track: Tensor
    """[M]: the actor's index, or the detection's within its frame."""

    @staticmethod
    def from_boxes(boxes: list[Tensor] | Tensor, min_size_px: float = MIN_SIZE_PX) -> "Units":
        """From boxes [n, 4] per frame, keeping those that are large enough."""
        frame = torch.cat([torch.full((len(found),), index) for index, found in enumerate(boxes)])
        units = Units(frame, torch.cat(list(boxes)).float(), torch.cat([torch.arange(len(found)) for found in boxes]))
        sides = units.box[:, 2:] - units.box[:, :2]
        return units[(sides.prod(1) >= min_size_px**2) & (sides.amin(1) >= min_size_px / 2)]

    @staticmethod
    def from_scene(condition: Condition, min_size_px: float = MIN_SIZE_PX) -> "Units":
        """The scene knows every box, where a detector misses the rolled and melted cars that matter most."""
        return Units.from_boxes(condition.boxes[0] * condition.is_vehicle[:, None], min_size_px)

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, which: Tensor | slice) -> "Units":
        return Units(self.frame[which], self.box[which], self.track[which])

    def area_weighted(self, values: Tensor) -> Tensor:
        """The mean of `values` [M, ...] over units, weighted by box area; 0 if there are none."""
        areas = (self.box[:, 2:] - self.box[:, :2]).prod(1).to(values)
        return torch.tensordot(areas / areas.sum(), values, dims=1)

    def windows(self) -> list[tuple[int, slice, slice]]:
        """Each unit's frame, rows and columns."""
        margin = CONTEXT * (self.box[:, 2:] - self.box[:, :2])
        edges = torch.cat([self.box[:, :2] - margin, self.box[:, 2:] + margin], dim=1).round().clamp(min=0).long()
        return [
            (frame, slice(top, bottom), slice(left, right))
            for frame, (left, top, right, bottom) in zip(self.frame.tolist(), edges.tolist(), strict=True)
        ]

    def cut(self, videos: Tensor) -> list[Tensor]:
        """Per unit, its window [N, h, w, 3] in videos [N, T, H, W, 3]."""
        return [videos[:, frame, rows, columns] for frame, rows, columns in self.windows()]


def squared(crops: Tensor, side_px: int) -> Tensor:
    """uint8 crops [N, h, w, 3], stretched to [N, 3, side, side] in 0..1."""
    return interpolate(crops.permute(0, 3, 1, 2) / 255, (side_px, side_px), mode="bilinear", antialias=True)
