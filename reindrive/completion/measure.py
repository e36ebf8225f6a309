"""`python -m reindrive.completion.measure`: Chamfer distance on one-sided views, beside mirroring's."""

import math
import sys
from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import torch

from reindrive.completion.clouds import chamfer
from reindrive.completion.meshes import Axes, find_meshes, read_surfaces
from reindrive.completion.surfaces import Surface
from reindrive.completion.vehicles import Completer, load_completer
from reindrive.config.command import run_command
from reindrive.config.console import progress, say
from reindrive.config.errors import UserError, require_at_least
from reindrive.logs.mirroring import mirror_completion
from reindrive.scene import Actor, Points

RANGE_M, SENSOR_HEIGHT_M = 10.0, 1.9
DOT_M = 0.04
"""The width of a drawn point at that range, in a frame of 480 rows."""
FLOOR_M = 0.35
GOLDEN_ANGLE_RAD = math.pi * (3 - math.sqrt(5))


@dataclass(frozen=True, kw_only=True)
class MeasureConfig:
    """Measure a completion model against mirroring, on one-sided views of vehicles."""

    completion: str = "nano"
    """The bundled model, or a folder written by `reindrive completion`."""
    meshes: str = "synthetic:300-399"
    """A mesh file, a folder of them, or synthetic:FIRST-LAST."""
    axes: Axes = Axes()
    views: int = 2
    """Per vehicle, from directions all around it."""

    def __post_init__(self) -> None:
        require_at_least(1, views=self.views)


def measure(config: MeasureConfig) -> dict[str, Any]:
    sources = find_meshes(config.meshes)
    if not (completer := load_completer(config.completion)):
        raise UserError(f"{config.completion} is always measured; give --completion nano or a model's folder.")
    return chamfer_scores(completer, read_surfaces(sources, config.axes), config.views)


def chamfer_scores(completer: Completer, surfaces: list[Surface], views: int) -> dict[str, Any]:
    """Mean Chamfer distance in metres from the true surface, of the cloud that each method hands to the renderer.

    No mirror image can give the underside, so `above_floor` repeats the measure without it.
    """
    whole, above_floor = defaultdict(list), defaultdict(list)
    for number, surface in enumerate(progress([s for s in surfaces for _ in range(views)], "Measuring")):
        seen = surface.xyz[surface.seen_from(surface.sensor_at(number * GOLDEN_ANGLE_RAD, RANGE_M, SENSOR_HEIGHT_M))]
        observed = Points.black(seen)
        observed.rgb.fill_(255)
        actor = Actor("", "car", surface.size_m, torch.eye(4)[None], torch.zeros(1), torch.ones(1).bool(), observed)
        for name, done in (("none", actor), ("mirror", mirror_completion(actor)), ("model", completer(actor, DOT_M))):
            clouds = (done.points.xyz, surface.xyz)
            whole[name].append(float(chamfer(*(xyz[None] for xyz in clouds))))
            upper = [xyz[None, xyz[:, 2] > FLOOR_M - surface.size_m[2] / 2] for xyz in clouds]
            above_floor[name].append(float(chamfer(*upper)))
    scores = _means(whole)
    say(
        f"Chamfer distance: {100 * scores['model']:.1f} cm, against {100 * scores['mirror']:.1f} cm for mirroring "
        f"and {100 * scores['none']:.1f} cm for no completion"
    )
    return {"vehicles": len(surfaces), "chamfer_m": scores, "chamfer_above_floor_m": _means(above_floor)}


def _means(values: dict[str, list[float]]) -> dict[str, float]:
    return {name: fmean(numbers) for name, numbers in values.items()}


if __name__ == "__main__":
    sys.exit(run_command("completion.measure", measure))
