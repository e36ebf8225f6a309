"""Recognise what a user means by a scene: a stored scene, a raw log or `synthetic:SEED`."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from reindrive.config.console import say
from reindrive.config.errors import Problems, UserError, reading
from reindrive.config.files import digest_of, read_manifest
from reindrive.config.seeds import digest
from reindrive.logs.formats import RawLog, readers
from reindrive.logs.fusion import fuse
from reindrive.logs.synthetic import FRAMES, read_synthetic, read_unswept
from reindrive.logs.synthetic.variants import Variant
from reindrive.scene import Scene
from reindrive.scene.scene import SYNTHETIC
from reindrive.scene.storage import is_stored_scene, load_scene, stored_frames

MAX_SEED_RANGE = 100_000
MAX_DEPTH = 4
SCENES_HELP = "Stored scenes, raw logs, folders of either, or synthetic:FIRST-LAST."
Found = RawLog | Path | str
"""A raw log, the folder of a stored scene, or `synthetic:SEED`."""


def open_scene(source: str | Path, partial: bool = False) -> Scene:
    """Unless `partial`, a log without images or without LiDAR is refused, since nothing can be rendered from it."""
    found = str(source) if str(source).startswith(SYNTHETIC) else _one_scene(source)
    scene = open_found(found, partial)
    if isinstance(found, RawLog) and not partial:
        for sentence in scene.missing.values():
            say(f"{source}: {sentence}")
    return scene


def open_shapes(source: str | Path) -> Scene:
    """A scene with whatever it has. A raw log's points stay black, which spares reading all its images."""
    found = str(source) if str(source).startswith(SYNTHETIC) else _one_scene(source)
    return open_found(found, partial=True, coloured=False)


def open_outline(source: str) -> Scene:
    """One of `expand_sources`, quickly, to see what it holds. Its points may be left out."""
    if source.startswith(SYNTHETIC):
        return read_unswept(source)
    found = _one_scene(source)
    return found.read()[0] if isinstance(found, RawLog) else load_scene(found)


def open_found(found: Found, partial: bool, coloured: bool = True) -> Scene:
    if isinstance(found, str):
        return read_synthetic(found, coloured)
    scene, sweeps = found.read() if isinstance(found, RawLog) else (load_scene(found), None)
    if not partial:
        _require_sensors(found, scene.missing)
    return scene if sweeps is None or "lidar" in scene.missing else fuse(scene, sweeps, coloured)


def count_frames(source: str, needs_lidar: bool = True) -> int:
    """The length of one of `expand_sources`, without fusing its points. It refuses what `open_scene` would."""
    if source.startswith(SYNTHETIC):
        return FRAMES
    found = _one_scene(source)
    if isinstance(found, Path):
        _require_sensors(found, read_manifest(found, "scene").get("missing", {}), needs_lidar)
        return stored_frames(found)
    scene = found.read()[0]
    _require_sensors(found, scene.missing, needs_lidar)
    return scene.frames


def scene_digest(source: str) -> str:
    """A quick fingerprint of one of `expand_sources`, for the names of caches and for resuming."""
    if source.startswith(SYNTHETIC):
        return digest_of(source)
    found = _one_scene(source)
    if isinstance(found, RawLog):
        return digest(found.name, found.digest())
    with reading(f"the scene {found}", "Import its log again."):
        return digest(digest_of(found), (found / "scene.json").read_bytes())


def expand_sources(sources: Iterable[str | Path] | str | Path) -> list[str]:
    """One entry per scene, from single scenes, folders of scenes and seed ranges such as `synthetic:0-99`."""
    problems = Problems()
    found = find_scenes([sources] if isinstance(sources, str | Path) else sources, problems)
    problems.raise_any()
    return [place_of(scene) for scene in found]


def place_of(found: Found) -> str:
    """The source that names it."""
    return str(found.path if isinstance(found, RawLog) else found)


def find_scenes(sources: Iterable[str | Path], problems: Problems) -> list[Found]:
    """A data set whose index cannot be read goes to `problems`, so that those beside it are still found."""
    found: list[Found] = []
    for source in map(str, sources):
        if seeds := re.fullmatch(rf"{SYNTHETIC}(\d+)(?:-(\d+))?(\+.*)?", source):
            first, last = int(seeds[1]), int(seeds[2] or seeds[1])
            if not 0 <= last - first < MAX_SEED_RANGE:
                raise UserError(f"'{source}' must rise, over at most {MAX_SEED_RANGE} seeds, as in synthetic:0-99.")
            variant = Variant.of(seeds[3] or "")
            found += [f"{SYNTHETIC}{seed}{variant}" for seed in range(first, last + 1)]
        else:
            found += _scenes_in(Path(source).expanduser(), problems)
    if not found:
        problems.raise_any()
        raise UserError("scenes is empty; give at least one stored scene, raw log or synthetic:SEED.")
    return list(dict.fromkeys(found))


def _require_sensors(found: Found, missing: dict[str, str], needs_lidar: bool = True) -> None:
    if not needs_lidar and "images" not in missing:
        return
    if lacking := [name for key, name in (("images", "camera images"), ("lidar", "LiDAR points")) if key in missing]:
        raise UserError(
            f"{place_of(found)} has no {' and no '.join(lacking)}, and this command renders LiDAR points in the "
            "colours of the images. Give a log that has both; `reindrive inspect` shows what this one holds."
            + " Images alone give new viewpoints with --config freegen."
            * ("images" not in missing)
        )


def _one_scene(source: str | Path) -> RawLog | Path:
    problems, path = Problems(), Path(source).expanduser()
    found = _scenes_in(path, problems)
    problems.raise_any()
    if len(found) > 1:
        raise UserError(f"{path} holds {len(found)} logs; give one of them, such as {place_of(found[0])}.")
    return found[0]


def _scenes_in(path: Path, problems: Problems) -> list[RawLog | Path]:
    from reindrive.logs.waymo import v1  # here, as in `readers`

    known = len(problems.messages)
    if (found := _search(path, 0, problems)) or (path.exists() and len(problems.messages) > known):
        return found
    problems.raise_any()
    if not path.exists():
        raise UserError(f"{path} does not exist; give a stored scene, a raw log or synthetic:SEED.")
    if v1.is_motion_scenario(path) or any(path.glob("scenario_*.parquet")):
        raise UserError(f"{path} holds motion scenarios, which have no sensor data; give a perception or sensor log.")
    raise UserError(
        f"{path} is not a stored scene (scene.json) and holds no log: Waymo (.tfrecord, or vehicle_pose/), nuScenes "
        "(sample_data.json), Argoverse 2 (city_SE3_egovehicle.feather), KITTI raw (oxts/) or plain (poses.csv)."
    )


def _search(path: Path, depth: int, problems: Problems) -> list[RawLog | Path]:
    """What `path` is, or else what lies below it."""
    from reindrive.logs.waymo import v2  # here, as in `readers`

    with problems.at(), reading(path, "Check its permissions."):
        if is_stored_scene(path):
            return [path.resolve()]
        for name, reader in readers().items():
            if logs := [RawLog(_absolute(log), name) for log in reader.logs_at(path)]:
                # Waymo's poses alone are often kept beside other things, and are a log only when named.
                return [log for log in logs if not depth or reader is not v2 or v2.has_sensors(log.path)]
        below = sorted({*path.glob("[!.]*")} - {path / "lost+found"}) if depth < MAX_DEPTH else []
        wanted = (entry for entry in below if entry.suffix.lower() in (".tfrecord", ".parquet") or entry.is_dir())
        return [found for entry in wanted for found in _search(entry, depth + 1, problems)]
    return []


def _absolute(path: Path) -> Path:
    """A linked file keeps its own name and neighbours."""
    return path.resolve() if path.is_dir() else Path(os.path.abspath(path))  # noqa: PTH100
