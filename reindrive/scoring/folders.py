"""Two folders of like-named videos, compared pair by pair."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import stdtrit

from reindrive.config.errors import UserError, reading
from reindrive.media.footage import FIX, IMAGE_SUFFIXES, VIDEO_SUFFIXES, files_in

CONFIDENCE = 0.95


def videos_in(folder: Path) -> dict[str, Path]:
    """By name without a suffix: a folder's videos, or else its folders of frames. Empty for anything else."""
    if not folder.is_dir():
        return {}
    named = [(file.stem, file) for file in files_in(folder, VIDEO_SUFFIXES)]
    if not named and not files_in(folder, IMAGE_SUFFIXES):
        with reading(folder, FIX):
            named = [(inner.name, inner) for inner in sorted(folder.glob("[!.]*/")) if files_in(inner, IMAGE_SUFFIXES)]
    videos: dict[str, Path] = {}
    for name, path in named:
        # macOS stores accents apart from their letters, and other systems do not.
        if (other := videos.setdefault(unicodedata.normalize("NFC", name), path)) != path:
            raise UserError(f"{other} and {path} have one name, so either could be meant; move or rename one.")
    return videos


def like_named(paths: Sequence[Path]) -> tuple[dict[str, list[Path]], dict[str, str]]:
    """The pairs by name, and why each other name is left out. Both are empty if no path is a folder of videos."""
    contents = [videos_in(path) for path in paths]
    if not any(contents):
        return {}, {}
    if len(paths) != 2 or not all(contents):
        folder = next(path for path, videos in zip(paths, contents, strict=True) if videos)
        raise UserError(f"{folder} is a folder of videos; give exactly two such folders, or the videos themselves.")
    first, second = contents
    pairs = {name: [first[name], second[name]] for name in sorted(first.keys() & second.keys())}
    if not pairs:
        raise UserError(f"{paths[0]} and {paths[1]} have no video of the same name; name each pair alike.")
    return pairs, {name: f"only in {paths[name in second]}" for name in sorted(first.keys() ^ second.keys())}


def interval(preferences: Sequence[float]) -> list[float] | None:
    """Student's interval for the mean. The pair is the sample, since the frames of one video are not independent."""
    if len(preferences) < 2:
        return None
    reach = stdtrit(len(preferences) - 1, (1 + CONFIDENCE) / 2) * np.std(preferences, ddof=1) / len(preferences) ** 0.5
    return [round(float(end), 6) for end in np.clip(np.mean(preferences) + np.array([-reach, reach]), 0, 1)]
