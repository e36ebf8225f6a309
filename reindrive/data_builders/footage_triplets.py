"""Triplets without a generator: each vehicle of plain footage, above two damaged copies of itself."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Generator, Tensor

from reindrive.config.seeds import seeded
from reindrive.data_builders.damage import damaged
from reindrive.media.footage import Footage, spread
from reindrive.perception.detectors import Detector
from reindrive.perception.vehicles import vehicles_in
from reindrive.render.retouch import Change, as_bytes, as_float, between, one_of, rolled, scaled, side_px, stretched
from reindrive.render.units import Units
from reindrive.reward.triplet_store import Row, row_of

MAX_SIDE_PX = 160
"""Larger crops are shrunk first. Judges read them smaller still, and damage costs by the pixel."""
WELL_SEEN_PX = 96
"""Smaller vehicles are the most common and show the least, so they get fewer rows."""


def sighted(
    footage: Footage, frames: int, detector: Detector, min_size_px: float
) -> Iterator[tuple[int, Tensor, Units]]:
    """The index, the image and the vehicles of each of some evenly spread frames."""
    indices = spread(len(footage), frames).tolist()
    for index, image in zip(indices, footage.read(indices), strict=True):
        yield index, image, Units.from_boxes([vehicles_in(image[None], detector)], min_size_px)


def footage_rows(
    image: Tensor, units: Units, frame: int, variants: int, kinds: Sequence[Change], *keys: Any
) -> Iterator[Row]:
    """Up to `variants` rows per vehicle. Every fourth shows another part of the frame, for textures that cars lack."""
    for track, box in zip(units.track.tolist(), units.box, strict=True):
        share = min(float((box[2:] - box[:2]).prod().sqrt()) / WELL_SEEN_PX, 1)
        for variant in range(max(round(share * variants), 1)):
            dice = seeded(*keys, frame, track, variant)
            best = _varied(_window(image, box, dice, elsewhere=variant % 4 == 3), dice)
            strength = between(0.35, 1, dice)
            middle, worst = (
                damaged(best, amount, seeded(*keys, frame, track, variant, "damage"), kinds)
                for amount in (strength / 2, strength)
            )
            yield row_of(f"{frame}/{track}", frame, best=best, middle=middle, worst=worst)


def _window(image: Tensor, box: Tensor, dice: Generator, elsewhere: bool) -> Tensor:
    """The box, framed loosely as detectors do; or the busiest of a few random windows."""
    corner, sides = torch.tensor([image.shape[1], image.shape[0]]), box[2:] - box[:2]
    if elsewhere:
        sides = (48 + 150 * torch.rand(2, generator=dice)).minimum(corner)
        starts = torch.rand(6, 2, generator=dice) * (corner - sides)
        boxes = torch.cat([starts, starts + sides], dim=1)
    else:
        boxes = (box + (torch.rand(4, generator=dice) - 0.5) * 0.25 * sides.repeat(2))[None]
    crops = [crop[0] for crop in Units.from_boxes([boxes], min_size_px=0).cut(image[None, None])]
    return max(crops, key=lambda crop: float(crop.float().diff(dim=1).abs().mean()))


def _varied(image: Tensor, dice: Generator) -> Tensor:
    """Another paint, light, size and attitude. Real footage has few cars, and a judge must not learn them by heart."""
    crop = as_float(image)
    scale = min(between(0.45, 1.4, dice), 1, MAX_SIDE_PX / side_px(crop))
    if side_px(crop) * scale >= 32:
        crop = scaled(crop, [round(scale * side) for side in crop.shape[1:]]).clamp(0, 1)
    if between(0, 1, dice) < 0.35:
        crop = crop[torch.randperm(3, generator=dice)]
    crop = stretched(crop, crop.mean(0), between(-0.6, 0.4, dice)).clamp(0, 1) ** between(0.5, 1.2, dice)
    crop = crop * between(0.7, 1.4, dice) * (1 + 0.04 * torch.randn(3, 1, 1, generator=dice))
    crop = crop + one_of((0, 0, 0.005, 0.012), dice) * torch.randn(crop.shape, generator=dice)
    if between(0, 1, dice) < 0.2:
        crop = rolled(crop, one_of((90, 180, 270, between(-45, 45, dice)), dice))
    return as_bytes(crop.flip(2) if between(0, 1, dice) < 0.5 else crop)
