"""Previews carry a mark, so that a new one replaces an old one and no other video."""

from collections.abc import Iterable
from pathlib import Path

from torch import Tensor

from reindrive.config.console import say
from reindrive.config.errors import UserError
from reindrive.media.files import video_comment, write_video

MARK = "reindrive preview"


def require_replaceable(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.exists() and video_comment(path) != MARK:
            raise UserError(f"{path} is not a preview, and would be replaced; move it, or choose another --output.")


def write_preview(path: Path, video: Tensor, fps: float, lossless: bool) -> None:
    write_video(path, video, fps, lossless, MARK)
    say(f"Wrote {path}")
