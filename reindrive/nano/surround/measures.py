"""What the study measures of one model. A list holds one number for each held-out scene that has one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torchvision.ops import box_iou

from reindrive.generate.surround_sampling import Request, SurroundSampler
from reindrive.logs.synthetic.variants import Variant
from reindrive.media import png_bytes
from reindrive.metrics.agreement import disagreement
from reindrive.metrics.frames import frechet_distance
from reindrive.nano.surround.pictures import VARIANTS
from reindrive.nano.surround.probes import KINDS, Probe, average_precision, classify, detect, embed, overlaps
from reindrive.nano.surround.takes import MIN_HEIGHT_PX, Takes, boxes_of, layout_of, rig
from reindrive.render.layout import Layout
from reindrive.scene.scene import PROMPT

WEATHERS = ("clear", "night", "snow", "rain", "fog", "dusk")
RARE = ("bus", "cyclist")
SCENES_AT_ONCE, CONFIDENT, APART_IOU = 25, 0.3, 0.2


def prompt_for(weather: str) -> str:
    return f"{PROMPT}. {description}" if (description := Variant.of(weather).description) else PROMPT


def generated(sampler: SurroundSampler, layout: Layout, weather: str = "clear", first: Tensor | None = None) -> Tensor:
    """uint8 [N, T, V, H, W, 3]. A take's noise is the same for every model and prompt."""
    parts, cameras = [], rig()
    for rows in torch.arange(len(layout.planes)).split(SCENES_AT_ONCE):
        own, keys = Layout(*(tensor[rows] for tensor in vars(layout).values())), [("study", n) for n in rows.tolist()]
        given = None if first is None else first[rows]
        parts.append(sampler(Request(own, cameras, [prompt_for(weather)] * len(rows), keys, given)))
    return torch.cat(parts)


@dataclass(frozen=True, eq=False)
class Examiner:
    takes: Takes
    detector: Probe
    """Trained on true images, by day and by night."""
    classifier: Probe

    def videos(self, videos: Tensor) -> dict[str, Any]:
        """Of clear-day clips [N, T, V, H, W, 3] for the held-out layouts."""
        takes, images = self.takes, videos.flatten(0, 2)
        found, true = detect(self.detector, images), embed(self.detector, takes["images"].flatten(0, 2))
        return {
            "view_disagreement": list(map(disagreement, videos, takes["across_views"])),
            "flicker": list(map(disagreement, videos, takes["across_frames"])),
            "feature_distance": frechet_distance(embed(self.detector, images), true),
            **{f"{kind}_ap": average_precision(found, boxes_of(takes), kind) for kind in KINDS},
            **{f"{kind}_error": self._errors_within(videos, kind) for kind in RARE},
        }

    def moved_boxes(self, sampler: SurroundSampler) -> dict[str, Any]:
        """How often a vehicle is found at the old and the new place of a moved box, before and after the move."""
        places = torch.stack([self.takes["moved_from"], self.takes["moved_to"]], dim=1)
        apart = box_iou(*places.unbind(1)).diagonal() < APART_IOU
        usable = apart & (places[..., 3] - places[..., 1] >= MIN_HEIGHT_PX).all(1)
        result: dict[str, Any] = {}
        for when, layout in (
            ("before", layout_of(self.takes).frames(0, 1)),
            ("after", layout_of(self.takes, "moved_")),
        ):
            found = detect(self.detector, generated(sampler, layout)[:, 0, 0])
            is_vehicle = (found.kinds <= KINDS.index("bus")) & (found.scores > CONFIDENT)
            there = 100.0 * ((overlaps(found, places) >= 0.5) & is_vehicle[..., None]).any(1)[usable]
            result |= {f"old_place_{when}": there[:, 0].tolist(), f"new_place_{when}": there[:, 1].tolist()}
        return result

    def weathers(self, sampler: SurroundSampler, sheet: Path) -> dict[str, Any]:
        """The share of images classed as the weather asked for, and whether night keeps the boxes."""
        stills = {weather: generated(sampler, layout_of(self.takes).frames(0, 1), weather) for weather in WEATHERS}
        write_sheet(sheet, [own[number, 0] for number in range(2)[: len(stills["clear"])] for own in stills.values()])
        shares = {f"{weather}_share": self.shares(images[:, 0], weather) for weather, images in stills.items()}
        return shares | {"night_vehicle_ap": self.night_ap(stills["night"])}

    def shares(self, images: Tensor, weather: str) -> list[float]:
        """In percent, for each scene of [N, V, H, W, 3]. Both the time of day and the weather must be right."""
        right = classify(self.classifier, images.flatten(0, 1)) == VARIANTS.index(Variant.of(f"ring+{weather}"))
        return (100.0 * right.view(images.shape[:2])).mean(1).tolist()

    def night_ap(self, stills: Tensor) -> float | None:
        return average_precision(detect(self.detector, stills.flatten(0, 2)), boxes_of(self.takes, 1), "vehicle")

    def _errors_within(self, videos: Tensor, kind: str) -> list[float]:
        """The mean error in levels of 255. Every bus has the same colours, as has every cyclist, so it can be low."""
        takes, errors = self.takes, dict[int, list[float]]()
        for *picture, actor in ((takes["kinds"] == KINDS.index(kind)) * takes["scores"]).nonzero().tolist():
            left, top, right, bottom = takes["edges"][*picture, actor].long().tolist()
            own, true = (source[*picture, top:bottom, left:right].float() for source in (videos, takes["images"]))
            errors.setdefault(picture[0], []).append(float((own - true).abs().mean()))
        return [sum(values) / len(values) for values in errors.values()]


def write_sheet(path: Path, rows: list[Tensor]) -> None:
    """Each of [V, H, W, 3] as one panorama."""
    order = rig().left_to_right
    path.write_bytes(png_bytes(torch.cat([torch.cat(list(row[order]), dim=1) for row in rows])))
