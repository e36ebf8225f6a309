"""`reindrive import`."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from reindrive.config.command import positionals
from reindrive.config.console import console, say
from reindrive.config.errors import Problems, UserError, require_at_least
from reindrive.config.files import make_folder, read_manifest, require_empty
from reindrive.config.parallel import MAX_DEFAULT_WORKERS, in_workers
from reindrive.logs.formats import RawLog
from reindrive.logs.sources import Found, find_scenes, open_found, place_of
from reindrive.scene.storage import is_stored_scene, load_scene, save_scene

BYTES_PER_WORKER = 5 * 2**30


@dataclass(frozen=True, kw_only=True)
class ImportConfig:
    """Fuse each log's sweeps and images once, and store its scene. Run it again to resume."""

    log: tuple[str, ...] | str = positionals(
        "Waymo, nuScenes, Argoverse 2, KITTI raw or plain logs, folders of them, or synthetic:FIRST-LAST."
    )
    output: str
    """A new or empty folder for the scene. Several logs each get a folder in it."""
    workers: int | None = None
    """Logs to import at once; by default one per core and 5 GB of memory, up to 8."""

    def __post_init__(self) -> None:
        require_at_least(0, workers=self.workers or 0)


def import_log(config: ImportConfig) -> dict[str, Any]:
    """Return `scenes`. Each has its folder as `scene`, counts of `frames`, `actors` and `points`, what is `missing`,
    and whether it was `kept` from an earlier run. The keys of a single log's scene are also at the top level.
    """
    output, problems = Path(config.output).expanduser(), Problems()
    found = find_scenes([config.log] if isinstance(config.log, str | Path) else config.log, problems)
    logs = [log for log in found if not isinstance(log, Path)] or found  # the output may lie among the logs
    if len(logs) == 1 and not problems.messages and not is_stored_scene(output / _name(logs[0])):
        scene = _import(logs[0], output)
        say(_summary(scene))
        return {"scenes": [scene], **scene}
    jobs = _jobs(logs, output)
    scenes = []
    for number, outcome in enumerate(_outcomes(jobs, config.workers), 1):
        say(f"{number}/{len(jobs)} {f'Failed: {outcome}' if isinstance(outcome, str) else _summary(outcome)}")
        if isinstance(outcome, str):
            problems.messages.append(outcome)
        else:
            scenes.append(outcome)
    if problems.messages:
        raise UserError(
            f"{len(problems.messages)} failed, and {len(scenes)} are in {output}. Fix or remove these, and run the "
            "same command again:\n" + "\n".join(problems.messages)
        )
    return {"scenes": scenes}


def _name(log: Found) -> str:
    return log.name if not isinstance(log, str) else log.replace(":", "-")


def _jobs(logs: Sequence[Found], output: Path) -> list[tuple[Found, Path]]:
    if is_stored_scene(output):
        raise UserError(f"{output} is one stored scene, and there are {len(logs)} logs; choose another --output.")
    by_name = defaultdict(list)
    for log in logs:
        by_name[_name(log).casefold()].append(log)
    for first, *others in by_name.values():
        if others:
            raise UserError(
                f"{place_of(first)} and {place_of(others[0])} would both be stored as {output / _name(first)}; "
                "rename one, or import them into different folders."
            )
    make_folder(output)
    return [(log, output / _name(log)) for log in logs]


def _outcomes(jobs: list[tuple[Found, Path]], workers: int | None) -> Iterator[dict[str, Any] | str]:
    if workers is None and sys.platform == "linux":
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        workers = min(torch.get_num_threads(), MAX_DEFAULT_WORKERS, memory // BYTES_PER_WORKER)
    try:
        yield from in_workers(_attempt, jobs, workers)
    except RuntimeError as error:  # `_attempt` raises nothing, so a worker was killed
        raise UserError(
            "a worker was killed, most likely for lack of memory. Run the command again with fewer --workers; "
            "the finished scenes are kept."
        ) from error


def _attempt(job: tuple[Found, Path]) -> dict[str, Any] | str:
    """The scene's counts, or why it failed. Nothing that one log does may stop the others."""
    log, folder = job
    was_quiet, console.quiet = console.quiet, True  # the workers' bars would overwrite each other
    try:
        return _import(log, folder)
    except UserError as error:
        return f"{_name(log)}: {error}"
    except Exception as error:
        return f"{_name(log)}: {type(error).__name__}: {error}. Import {place_of(log)} alone for the traceback."
    finally:
        console.quiet = was_quiet


def _import(log: Found, folder: Path) -> dict[str, Any]:
    digest = log.digest() if isinstance(log, RawLog) else place_of(log)
    if kept := is_stored_scene(folder):
        if log != folder.resolve() and read_manifest(folder, "scene").get("log_digest") != digest:
            raise UserError(
                f"{folder} is not empty: it holds the scene of another log, or of this one before it changed. "
                "Delete it, or choose another --output."
            )
        scene = load_scene(folder)
    else:
        require_empty(folder)
        scene = open_found(log, partial=True)
        save_scene(scene, folder, digest)
    counts = {"frames": scene.frames, "actors": len(scene.actors), "points": scene.point_count}
    return {"scene": str(folder), **counts, "missing": scene.missing, "kept": kept}


def _summary(scene: dict[str, Any]) -> str:
    counts = f"{scene['frames']} frames, {scene['actors']} actors, {scene['points']:,} points"
    return "\n  ".join(
        [f"{'Kept' if scene['kept'] else 'Wrote'} {scene['scene']}: {counts}", *scene["missing"].values()]
    )
