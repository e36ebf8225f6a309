"""Recognise what a user means by a scene: a stored scene, a raw log or `synthetic:SEED`."""

import re
from collections.abc import Iterable
from pathlib import Path

from reindrive.config.errors import UserError
from reindrive.logs.kitti import drive_images, is_kitti_drive, read_kitti
from reindrive.logs.synthetic import FRAMES, read_synthetic
from reindrive.scene import Scene
from reindrive.scene.scene import SYNTHETIC
from reindrive.scene.storage import is_stored_scene, load_scene, stored_frames

MAX_SEED_RANGE = 100_000
SCENES_HELP = "Stored scenes, raw logs, folders of either, or synthetic:FIRST-LAST."


def open_scene(source: str | Path) -> Scene:
    if str(source).startswith(SYNTHETIC):
        return read_synthetic(str(source))
    folder = _one_log(Path(source).expanduser())
    return load_scene(folder) if is_stored_scene(folder) else read_kitti(folder)


def count_frames(source: str) -> int:
    """The length of one of `expand_sources`, without building the scene."""
    if source.startswith(SYNTHETIC):
        return FRAMES
    return stored_frames(Path(source)) if is_stored_scene(Path(source)) else len(drive_images(Path(source))[1])


def expand_sources(sources: Iterable[str | Path] | str | Path) -> list[str]:
    """One entry per scene, from single scenes, folders of scenes and seed ranges such as `synthetic:0-99`."""
    expanded: list[str] = []
    for source in map(str, [sources] if isinstance(sources, str | Path) else sources):
        if seeds := re.fullmatch(rf"{SYNTHETIC}(\d+)(?:-(\d+))?", source):
            first, last = int(seeds[1]), int(seeds[2] or seeds[1])
            if not 0 <= last - first < MAX_SEED_RANGE:
                raise UserError(f"'{source}' must rise, over at most {MAX_SEED_RANGE} seeds, as in synthetic:0-99.")
            expanded += [f"{SYNTHETIC}{seed}" for seed in range(first, last + 1)]
        else:
            expanded += [str(folder.resolve()) for folder in _logs_in(Path(source).expanduser())]
    if not expanded:
        raise UserError("scenes is empty; give at least one stored scene, raw log or synthetic:SEED.")
    return list(dict.fromkeys(expanded))


def _one_log(path: Path) -> Path:
    found = _logs_in(path)
    if len(found) > 1:
        raise UserError(f"{path} holds {len(found)} logs; give one of them, such as {found[0]}.")
    return found[0]


def _logs_in(path: Path) -> list[Path]:
    """`path` if it is a log, or else the logs up to two levels below it, which is how KITTI unpacks."""
    if not path.exists():
        raise UserError(f"{path} does not exist; give a stored scene, a KITTI raw drive or synthetic:SEED.")
    for level in ([path], path.glob("[!.]*/"), path.glob("[!.]*/[!.]*/")):
        if found := sorted(folder for folder in level if is_stored_scene(folder) or is_kitti_drive(folder)):
            return found
    raise UserError(
        f"{path} is not a stored scene (a folder with scene.json) or a KITTI raw drive "
        "(a folder with oxts/, velodyne_points/ and image_02/)."
    )
