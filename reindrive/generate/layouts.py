"""`reindrive preview --layout true`: what a surround-view model is given, for people to look at."""

from pathlib import Path

import torch
from torch import Tensor

from reindrive.config.console import progress
from reindrive.data_builders.cases import CaseConfig
from reindrive.data_builders.surround_cases import Family, Staging, plan_families, stream_families
from reindrive.generate.preview_files import require_replaceable, write_preview
from reindrive.render.layout import layout_picture


def preview_layouts(config: CaseConfig, folder: Path, lossless: bool) -> list[str]:
    """One video for each scenario: its cameras side by side, as layouts above and over the recorded images below."""
    families = plan_families(config)
    paths = {family[0].family: folder / f"{family[0].family}.mp4" for family in families}
    require_replaceable(paths.values())
    streamed = stream_families(families, config.clip, config.workers, _sheet)
    for family, (video, fps) in progress(streamed, "Rendering", len(families)):
        write_preview(paths[family[0].family], video, fps, lossless)
    return list(map(str, paths.values()))


def _sheet(_: Family, staging: Staging) -> tuple[Tensor, float]:
    order, frames = staging.rig.left_to_right, []
    for planes, recorded in zip(staging.layout.planes[:, order], staging.recorded()[:, order], strict=True):
        frames.append(torch.cat([torch.cat(list(layout_picture(planes, under)), 1) for under in (None, recorded)]))
    return torch.stack(frames), staging.scene.fps
