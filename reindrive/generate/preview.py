"""`reindrive preview`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reindrive.config.console import progress
from reindrive.config.errors import UserError
from reindrive.data_builders.cases import CaseConfig, plan_cases, stream_cases
from reindrive.generate.folder import holds_generated
from reindrive.generate.layouts import preview_layouts
from reindrive.generate.preview_files import require_replaceable, write_preview


@dataclass(frozen=True, kw_only=True)
class PreviewConfig(CaseConfig):
    """Write the pseudo-images or Gaussians that the model would be given, as OUTPUT/NAME.mp4."""

    output: str
    """The folder for the videos."""
    lossless: bool = True
    """Keep every pixel exact. VLC and mpv play this; for a browser or QuickTime, set it to false."""
    layout: bool = False
    """Write what a surround-view model is given: all cameras' layouts, and below them the same over the images."""


def preview(config: PreviewConfig) -> dict[str, Any]:
    """Return `videos`, the paths written, in the order of the scenarios."""
    folder = Path(config.output).expanduser()
    if holds_generated(folder):
        raise UserError(f"{folder} holds generated videos, which previews would replace; choose another --output.")
    if config.layout:
        if config.reconstruction:
            raise UserError("layout and reconstruction are the conditions of different models; leave out one.")
        return {"videos": preview_layouts(config, folder, config.lossless)}
    paths = {plan: folder / f"{plan.scenario.name}.mp4" for plan in plan_cases(config)}
    inputs = {plan.scenario.condition for plan in paths}
    if own := [path for path in paths.values() if str(path.resolve()) in inputs]:
        raise UserError(
            f"{own[0]} is a scenario's condition, which its preview would replace; choose another --output."
        )
    require_replaceable(paths.values())
    for plan, case in progress(stream_cases(config, list(paths)), "Rendering", len(paths)):
        write_preview(paths[plan], case.condition.control[0], case.fps, config.lossless)
    return {"videos": list(map(str, paths.values()))}
