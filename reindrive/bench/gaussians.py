"""Render Gaussians at FreeGen's size, without gsplat."""

import torch

from reindrive.bench.timing import Timing, timed
from reindrive.config.seeds import seeded
from reindrive.render.gaussians import Gaussians, Viewpoints, render_gaussians

COUNT, ROWS, COLUMNS, FOCAL_PX = 100_000, 432, 768, 600.0


def render_cloud(repeats: int) -> Timing:
    """On the CPU. All are in view, 3 to 60 m away, with axes of 2 to 20 cm: so the near ones cover many pixels."""
    draws = torch.rand(1, COUNT, 14, generator=seeded("gaussians"))
    place, depth, rotation, scale, opacity, colour = draws.split([2, 1, 4, 3, 1, 3], dim=-1)
    across = (place - 0.5) * torch.tensor([COLUMNS, ROWS]) / FOCAL_PX
    means = torch.cat([across, torch.ones_like(depth)], dim=-1) * (3 + 57 * depth)
    gaussians = Gaussians(means, rotation - 0.5, 0.02 * 10**scale, opacity[..., 0], colour)
    lens = torch.tensor([[[FOCAL_PX, FOCAL_PX, COLUMNS / 2, ROWS / 2]]])
    viewpoints = Viewpoints(torch.eye(4)[None, None], lens, ROWS, COLUMNS)
    return timed(lambda clock: clock("render")(render_gaussians)(gaussians, viewpoints), None, {}, repeats)
