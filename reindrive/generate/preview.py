"""`reindrive preview`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reindrive.config.console import say
from reindrive.data_builders.cases import CaseConfig, build_cases
from reindrive.media import write_video


@dataclass(frozen=True, kw_only=True)
class PreviewConfig(CaseConfig):
    """Write the pseudo-images that the model would be given, as OUTPUT/NAME.mp4."""

    output: str
    """The folder for the videos."""
    lossless: bool = True
    """Keep every pixel exact. VLC and mpv play this; for a browser or QuickTime, set it to false."""


def preview(config: PreviewConfig) -> dict[str, Any]:
    """Return `videos`, the paths written, in the order of the scenarios."""
    paths = []
    for case in build_cases(config):
        paths.append(Path(config.output).expanduser() / f"{case.scenario.name}.mp4")
        write_video(paths[-1], case.condition.control[0], case.fps, config.lossless)
        say(f"Wrote {paths[-1]}")
    return {"videos": list(map(str, paths))}
