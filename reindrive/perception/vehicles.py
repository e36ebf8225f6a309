"""The vehicles that any of several images of one moment shows."""

import torch
from torch import Tensor

from reindrive.perception.detectors import Detector

SAME_VEHICLE_IOU = 0.5
BONNET_WIDTH = 0.85
"""A box this share of the image wide that reaches its lower edge is the camera's own vehicle."""


def vehicles_in(frames: Tensor, detector: Detector) -> Tensor:
    """Boxes [n, 4] for frames [N, H, W, 3], in whatever order: of overlapping boxes, the largest is kept.

    A vehicle that one video erases, or melts past recognition, is still judged.
    """
    from torchvision.ops import nms

    distinct = [i for i in range(len(frames)) if not any(torch.equal(frames[i], frames[j]) for j in range(i))]
    height, width = frames.shape[1:3]
    boxes = torch.cat(detector(frames[distinct])).float().clamp(min=0).minimum(torch.tensor([width, height] * 2))
    bonnet = (boxes[:, 2] - boxes[:, 0] > BONNET_WIDTH * width) & (boxes[:, 3] > 0.95 * height)
    boxes = boxes[~(bonnet & (boxes[:, 1] > height / 2))]
    if not len(boxes):
        return boxes
    boxes = boxes.unique(dim=0)  # which also sorts them
    return boxes[nms(boxes, (boxes[:, 2:] - boxes[:, :2]).prod(1), SAME_VEHICLE_IOU)]
