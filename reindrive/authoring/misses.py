"""The default hardness of `reindrive mine`: how badly a detector misses the edited vehicles."""

from dataclasses import dataclass

import torch
from torch import Tensor

from reindrive.data_builders.cases import Case
from reindrive.perception.detectors import Detector
from reindrive.scene.labels import area
from reindrive.scene.scene import VEHICLES

MIN_CONFIDENCE = 1e-3
MIN_VISIBLE_SHARE, MIN_SIDE = 0.5, 0.06
"""A vehicle is looked for where this much of it shows, and its box's side is this share of the image's height."""


@dataclass(frozen=True)
class Misses:
    """The mean over sightings of `1 - max(confidence * IoU)`. Where only the ego moves, all vehicles count.

    It is the best detection's miss rate over all thresholds of confidence and of IoU. At any one pair of thresholds, a
    few sightings give few values, and every hard scenario gets 1.
    """

    detector: Detector
    """One that gives confidences."""
    frames: int

    def __call__(self, video: Tensor, case: Case, edited: list[str]) -> float | None:
        from torchvision.ops import box_iou

        if (labels := case.labels) is None:
            return None
        pairs = zip(labels.actor_ids, labels.categories, strict=True)
        wanted = torch.tensor([name in edited if edited else kind in VEHICLES for name, kind in pairs]).bool()
        large = area(labels.visible_boxes).sqrt() >= MIN_SIDE * labels.camera.height
        shown = wanted & large & (labels.visible_shares >= MIN_VISIBLE_SHARE)
        shown[0] &= len(video) == 1  # the first frame copies the recording, which lacks the edit
        if not len(frames := shown.any(1).nonzero()[:, 0]):
            return None
        frames = frames[torch.linspace(0, len(frames) - 1, self.frames).round().long().unique()]
        best = []
        for frame, found in zip(frames, self.detector(video[frames]), strict=True):
            found = torch.cat([found, torch.zeros(1, 5)])  # so that there is a best
            best.append((box_iou(labels.visible_boxes[frame, shown[frame]], found[:, :4]) * found[:, 4]).amax(1))
        return 1 - float(torch.cat(best).mean())
