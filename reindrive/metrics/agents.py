"""NTA-IoU: whether a detector finds each vehicle where the scene puts it."""

import torch
from torch import Tensor
from torchvision.ops import box_iou

from reindrive.metrics.frames import stretched
from reindrive.perception.detectors import Detector
from reindrive.scene.labels import Labels, area, inside_image
from reindrive.scene.scene import VEHICLES

HEIGHT, WIDTH = 320, 480
CONFIDENCE = 0.5
MATCH_WITHIN_PX = 10


def agent_ious(video: Tensor, labels: Labels, detector: Detector, frames: list[int]) -> Tensor:
    """One IoU for each vehicle whose projected box is wholly inside one of `frames`."""
    is_vehicle = torch.tensor([category in VEHICLES for category in labels.categories], dtype=torch.bool)
    scale = torch.tensor([WIDTH / labels.camera.width, HEIGHT / labels.camera.height] * 2)
    ious = [torch.empty(0)]
    for frame in frames:
        boxes = labels.projected_boxes[frame]
        expected = boxes[is_vehicle & (area(boxes) > 0) & (boxes == inside_image(boxes, labels.camera)).all(1)]
        if len(expected):
            (found,) = detector(stretched(video[frame, None], HEIGHT, WIDTH))
            ious.append(matched_ious(expected * scale, torch.as_tensor(found).float().cpu().view(-1, 4)))
    return torch.cat(ious)


def matched_ious(expected: Tensor, found: Tensor) -> Tensor:
    """Each expected box's IoU with the found one whose centre is nearest, or 0 if that is too far."""
    if not len(found):
        return torch.zeros(len(expected))
    offsets = expected.view(-1, 1, 2, 2).mean(2) - found.view(1, -1, 2, 2).mean(2)
    distance, nearest = offsets.norm(dim=-1).min(1)
    return box_iou(expected, found).gather(1, nearest[:, None])[:, 0] * (distance < MATCH_WITHIN_PX)
