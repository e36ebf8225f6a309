"""Reports. Each is one HTML file that opens offline, with its pictures and videos inside it."""

import base64
import io
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import torch
from matplotlib.figure import Figure
from torch import Tensor

from reindrive.config.files import write_text
from reindrive.media import video_bytes

MAX_COMPARISONS = 24
MIN_COLUMN_PX = 300


@dataclass(frozen=True, eq=False)
class Comparison:
    name: str
    columns: dict[str, Tensor]
    """Videos of one size, by heading."""
    fps: float


def write_page(path: Path, template: str, **values: Any) -> None:
    """Fill a template of this package. One that extends base.html ends with its `comparisons`, if it is given any."""
    templates = jinja2.Environment(loader=jinja2.PackageLoader("reindrive.report", "."), autoescape=True)
    templates.filters |= {"data_url": _data_url, "side_by_side": _side_by_side}
    write_text(path, templates.get_template(template).render(values))


def write_report(
    path: Path, summary: dict[str, Any], history: dict[str, list[tuple[int, float]]], comparisons: list[Comparison]
) -> None:
    """The report of an RL run."""
    write_page(path, "page.html", summary=summary, curves=_curves(history), comparisons=comparisons[:MAX_COMPARISONS])


def _data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _side_by_side(comparison: Comparison) -> str:
    """One video for all columns, which keeps them in step."""
    video = torch.cat(list(comparison.columns.values()), dim=2)
    # Small frames are enlarged first, or chroma subsampling would smear their colours.
    zoom = math.ceil(MIN_COLUMN_PX * len(comparison.columns) / video.shape[2])
    video = video.repeat_interleave(zoom, 1).repeat_interleave(zoom, 2)
    return _data_url(video_bytes(video, comparison.fps, crf=22), "video/mp4")


def _curves(history: dict[str, list[tuple[int, float]]]) -> bytes:
    rows = math.ceil(len(history) / 3)
    figure = Figure((12, 2.6 * rows), layout="constrained")
    for place, (name, points) in enumerate(history.items(), 1):
        axes = figure.add_subplot(rows, 3, place, title=name, xlabel="step")
        axes.plot(*zip(*points, strict=True), marker="." if len(points) < 40 else None)
        axes.grid(alpha=0.3)
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()
