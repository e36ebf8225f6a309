"""Scenarios from above, in the ego's first frame."""

import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from reindrive.authoring.own_files import write_own
from reindrive.authoring.real_time import Played
from reindrive.geometry import invert, transform, yaw_of
from reindrive.scene.newcomers import AddedActor
from reindrive.scene.road import unwrapped
from reindrive.traffic.site import ego_centre_m
from reindrive.traffic.surroundings import EGO_SIZE_M

COLOURS = ("tab:red", "tab:orange")
CORNERS = np.array([(-0.5, -0.5), (0.35, -0.5), (0.5, 0), (0.35, 0.5), (-0.5, 0.5)])


def trajectory(played: Played, poses: torch.Tensor) -> np.ndarray:
    """Rows of time, x forward, y left and heading, in the ego's first frame."""
    scene, frames = played.edited, played.frames
    local = invert(scene.world_from_ego[frames[0]]) @ poses[frames]
    columns = (scene.times_s[frames] - scene.times_s[frames[0]], *local[:, :2, 3].T, unwrapped(yaw_of(local)))
    return torch.stack(columns, dim=1).double().numpy().round(3)


def draw(path: Path, panels: Sequence[tuple[str, Played]]) -> None:
    from matplotlib.figure import Figure

    columns = math.ceil(math.sqrt(len(panels) / 3))
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(9 * columns, 3.6 * rows), dpi=100 if len(panels) < 20 else 50, layout="compressed")
    for number, (title, played) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, number)
        axes.set_title(title, fontsize=10, parse_math=False)
        _panel(axes, played)
    figure.savefig(picture := io.BytesIO(), format="png", bbox_inches="tight")
    write_own(path, picture.getvalue())


def _panel(axes: Any, played: Played) -> None:
    """Boxes every 0.8 s, which darken with time. Recorded traffic is grey, and dashed where it no longer is."""
    scene, first = played.edited, played.frames[0]
    ego_from_world = invert(scene.world_from_ego[first])
    static = scene.static[torch.arange(0, len(scene.static), max(len(scene.static) // 40_000, 1))]
    xyz = transform(ego_from_world, static.xyz)
    low = xyz[:, 2] < 1.5
    axes.scatter(*xyz[low, :2].T, c=static.rgb[low].numpy() / 255, s=1, alpha=0.3, linewidths=0)
    for line in scene.map_lines:
        axes.plot(*transform(ego_from_world, line)[:, :2].T, color="0.5", linewidth=0.5)
    for actor, after in zip(played.recorded.actors, scene.actors, strict=False):
        for own, style in [(after, "-"), *[(actor, "--")] * (after is not actor)]:
            if len(rows := trajectory(played, own.world_from_box)[own.present[played.frames].numpy()]):
                axes.fill(*_outline(rows[0], own.size_m[:2].numpy()), fill=False, edgecolor="0.35", linestyle=style)
                axes.plot(*rows[:, 1:3].T, color="0.35", linewidth=0.5, linestyle=style)
    ego = trajectory(played, scene.world_from_ego)
    ego[:, 1:3] += ego_centre_m(scene) * np.c_[np.cos(ego[:, 3]), np.sin(ego[:, 3])]
    added = [actor for actor in scene.actors if isinstance(actor, AddedActor)]
    drawn = [("ego", ego, EGO_SIZE_M, "tab:blue")]
    for actor, colour in zip(added, COLOURS, strict=False):
        drawn.append((actor.id, trajectory(played, actor.world_from_box), actor.size_m[:2].numpy(), colour))
    for name, rows, size_m, colour in drawn:
        axes.plot(*rows[:, 1:3].T, color=colour, label=name)
        for step in np.linspace(0, len(rows) - 1, 7).round().astype(int):
            axes.fill(*_outline(rows[step], size_m), color=colour, alpha=0.12 + 0.5 * step / len(rows))
    x, y = np.concatenate([rows[:, 1:3] for _, rows, *_ in drawn]).T
    axes.set(xlim=(x.min() - 7, max(x.max() + 9, 40)), ylim=(min(y.min() - 5, -9), max(y.max() + 5, 9)), aspect="equal")
    axes.set(xlabel="forward (m)", ylabel="left (m)")
    axes.legend(loc="upper right", fontsize=8, ncols=3)


def _outline(row: np.ndarray, size_m: np.ndarray) -> np.ndarray:
    cos, sin = math.cos(row[3]), math.sin(row[3])
    return (row[1:3] + (CORNERS * size_m) @ np.array([[cos, sin], [-sin, cos]])).T
