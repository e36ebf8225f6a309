"""NTL-IoU: whether a segmenter finds the lane lines where the map puts them."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor
from torch.nn.functional import max_pool1d

from reindrive.geometry import invert, transform
from reindrive.metrics.frames import stretched
from reindrive.scene.labels import Labels

Segmenter = Callable[[Tensor], Tensor]
"""From uint8 frames [T, 360, 640, 3] to bool [T, 360, 640]."""
HEIGHT, WIDTH = 360, 640
DRAWN_ROWS, THICKNESS_PX = 1280, 20
NEAREST_M, FARTHEST_M, STEP_M = 0.5, 75.0, 0.25
WIDEST_MARKING_PX, MARKING_CONTRAST = 31, 25


def lane_ious(video: Tensor, labels: Labels, segmenter: Segmenter) -> Tensor:
    """[F, 2]: the IoU of the lanes and of the background, in each frame that shows a map line."""
    ious = [torch.empty(0, 2)]
    for image, drawn in zip(video, drawn_lines(labels), strict=True):
        if drawn.any():
            found = segmenter(stretched(image[None], HEIGHT, WIDTH))[0].bool().cpu()
            ious.append(torch.stack([_iou(found, drawn), _iou(~found, ~drawn)])[None])
    return torch.cat(ious)


def drawn_lines(labels: Labels) -> Iterator[Tensor]:
    """For each frame, bool [360, 640]: the map's lines."""
    camera, zoom = labels.camera, DRAWN_ROWS / labels.camera.height
    lines = [_in_steps(line) for line in labels.map_lines if len(line) > 1]
    for camera_from_world in invert(labels.world_from_camera):
        canvas = Image.new("1", (round(camera.width * zoom), DRAWN_ROWS))
        for line in lines:
            points = transform(camera_from_world, line)
            shown = ((points[:, 2] > NEAREST_M) & (points.norm(dim=1) < FARTHEST_M)).nonzero()[:, 0].numpy()
            for run in np.split(shown, np.flatnonzero(np.diff(shown) > 1) + 1):
                if len(run) > 1:
                    pixels = (camera.project(points[run]) * zoom).flatten().tolist()
                    ImageDraw.Draw(canvas).line(pixels, fill=1, width=THICKNESS_PX)
        yield torch.from_numpy(np.array(canvas.resize((WIDTH, HEIGHT), Image.Resampling.NEAREST)))


def bright_ridges(frames: Tensor) -> Tensor:
    """A segmenter without weights: narrow stripes, brighter than what flanks them, in the lower half of the frame."""
    grey = frames.float().mean(-1)
    window = (WIDEST_MARKING_PX, 1, WIDEST_MARKING_PX // 2)
    ridges = grey - max_pool1d(-max_pool1d(-grey, *window), *window) > MARKING_CONTRAST
    ridges[:, : frames.shape[1] // 2] = False
    return ridges


def _in_steps(line: Tensor) -> Tensor:
    """The polyline with its corners at most a step apart, so that it can be cut at any distance."""
    reached = torch.cat([line.new_zeros(1), line.diff(dim=0).norm(dim=1).cumsum(0)]).numpy()
    stops = np.union1d(reached, np.arange(0, reached[-1], STEP_M))
    return torch.from_numpy(np.stack([np.interp(stops, reached, axis) for axis in line.numpy().T], axis=1)).float()


def _iou(one: Tensor, other: Tensor) -> Tensor:
    return (one & other).sum() / (one | other).sum().clamp(min=1)
