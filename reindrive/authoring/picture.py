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
CORNERS = np.array([(-0.5, -0.5), (0.35, -0.5), (0.5, 0), (0.35, 0.5), (-0.5, 0.5), (-0.5, -0.5)])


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
    figure = Figure(figsize=(9 * columns, 3.6 * rows), dpi=100 if len(panels) < 20 else 50)
    # Fixed margins, since a layout engine draws every panel twice more.
    figure.subplots_adjust(0.085 / columns, 0.13 / rows, 1 - 0.02 / columns, 1 - 0.08 / rows, wspace=0.1, hspace=0.3)
    for number, (title, played) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, number)
        axes.set_title(title, fontsize=10, parse_math=False, y=1)
        _backdrop(axes, played)
        _actors(axes, played)
    figure.savefig(picture := io.BytesIO(), format="png")
    write_own(path, picture.getvalue())


def _backdrop(axes: Any, played: Played) -> None:
    """The road, and recorded traffic in grey, dashed where it no longer is."""
    from matplotlib.collections import LineCollection

    scene = played.edited
    ego_from_world = invert(scene.world_from_ego[played.frames[0]])
    static = scene.static[torch.arange(0, len(scene.static), max(len(scene.static) // 40_000, 1))]
    xyz = transform(ego_from_world, static.xyz)
    axes.plot(*xyz[xyz[:, 2] < 1.5, :2].T, ",", color="0.75", zorder=0)
    lines = [transform(ego_from_world, line)[:, :2].numpy() for line in scene.map_lines]
    axes.add_collection(LineCollection(lines, color="0.5", linewidth=0.5))
    gone = [actor for actor, after in zip(played.recorded.actors, scene.actors, strict=False) if after is not actor]
    for actors, style in ((scene.actors[: len(played.recorded.actors)], "-"), (gone, "--")):
        lines = []
        for actor in actors:
            if len(rows := trajectory(played, actor.world_from_box)[actor.present[played.frames].numpy()]):
                lines += [_outline(rows[0], actor.size_m[:2].numpy()), rows[:, 1:3]]
        axes.add_collection(LineCollection(lines, color="0.35", linewidth=(1, 0.5), linestyle=style))


def _actors(axes: Any, played: Played) -> None:
    """The ego and the new actors, with boxes every 0.8 s, which darken with time."""
    scene = played.edited
    ego = trajectory(played, scene.world_from_ego)
    ego[:, 1:3] += ego_centre_m(scene) * np.c_[np.cos(ego[:, 3]), np.sin(ego[:, 3])]
    added = [actor for actor in scene.actors if isinstance(actor, AddedActor)]
    drawn = [("ego", ego, EGO_SIZE_M, "tab:blue")]
    for actor, colour in zip(added, COLOURS, strict=False):
        drawn.append((actor.id, trajectory(played, actor.world_from_box), actor.size_m[:2].numpy(), colour))
    for name, rows, size_m, colour in drawn:
        axes.plot(*rows[:, 1:3].T, color=colour, label=name)
        for step in np.linspace(0, len(rows) - 1, 7).round().astype(int):
            axes.fill(*_outline(rows[step], size_m).T, color=colour, alpha=0.12 + 0.5 * step / len(rows))
    x, y = np.concatenate([rows[:, 1:3] for _, rows, *_ in drawn]).T
    axes.set(xlim=(x.min() - 7, max(x.max() + 9, 40)), ylim=(min(y.min() - 5, -9), max(y.max() + 5, 9)), aspect="equal")
    axes.set(xlabel="forward (m)", ylabel="left (m)")
    axes.legend(loc="upper right", fontsize=8, ncols=3)


def _outline(row: np.ndarray, size_m: np.ndarray) -> np.ndarray:
    cos, sin = math.cos(row[3]), math.sin(row[3])
    return row[1:3] + (CORNERS * size_m) @ np.array([[cos, sin], [-sin, cos]])
