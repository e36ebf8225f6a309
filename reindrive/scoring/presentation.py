"""A result of `reindrive score` for people: a table, and an HTML page."""

import os
import re
from pathlib import Path
from typing import Any

from rich.table import Table

from reindrive.config.console import say
from reindrive.config.errors import UserError
from reindrive.scoring.scorer import Moment, ScorerConfig, against_others
from reindrive.scoring.tables import print_table

NOTED_LEFT_OVER_S = 0.25
Moments = list[tuple[str, Moment]]
"""Each with the name of its pair, if it has one."""


def show(result: dict[str, Any]) -> None:
    paired = "pairs" in result
    table = Table("Rank", "Folder" if paired else "Video", "Preference", "Win rate", *["95% interval"] * paired)
    for rank, video in ranked(result["videos"]):
        spans = ["{:.3f} to {:.3f}".format(*video["interval"]) if video["interval"] else "-"] if paired else []
        table.add_row(
            str(rank), _printable(video["path"]), f"{video['preference']:.3f}", f"{video['win_rate']:.3f}", *spans
        )
    print_table(table, *map(_printable, notes(result)))


def ranked(videos: list[dict[str, Any]]) -> list[tuple[int, dict[str, Any]]]:
    """Best first. Equal preferences share a rank."""
    order = sorted(videos, key=lambda video: (-video["preference"], video["path"]))
    return [(1 + sum(other["preference"] > video["preference"] for other in videos), video) for video in order]


def notes(result: dict[str, Any]) -> list[str]:
    counted = f"Judged {result['units']} vehicle crops in {result['frames']} frames"
    if "pairs" not in result:
        return [f"{counted}.", *_caveats("The videos", result)]
    best = ranked(result["videos"])[0][1]
    if best["interval"] is None:
        finding = "One pair gives no interval."
    else:
        finding = f"{best['path']} is better." if best["interval"][0] > 0.5 else "The difference may be chance."
    caveats = [note for pair in result["pairs"] for note in _caveats(f"The videos {pair['name']}", pair)]
    left_out = [f"Left out {name}: {reason}." for name, reason in result["left_out"].items()]
    return [f"{counted} of {len(result['pairs'])} pairs. {finding}", *caveats, *left_out]


def _caveats(videos: str, result: dict[str, Any]) -> list[str]:
    length = f"{videos} differ in length; the last {result['left_over_s']:.1f} s of the longest were not compared."
    colour = f"{videos} were compared in grey, since one of them has no colour."
    return [length] * (result["left_over_s"] > NOTED_LEFT_OVER_S) + [colour] * result["in_grey"]


def report_path(name: str | None) -> Path | None:
    """The suffix keeps `--report a.mp4 b.mp4 c.mp4` from overwriting a video."""
    if name is None:
        return None
    path = Path(name).expanduser()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise UserError(f"report is {name}; give the name of an HTML file, as in --report scores.html.")
    nearest = next(folder for folder in path.resolve().parents if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UserError(f"cannot write {path} in {nearest}; choose another --report.")
    return path


def write_report(path: Path, result: dict[str, Any], worst: Moments, config: ScorerConfig) -> None:
    from reindrive.report.page import write_page  # with matplotlib, which a table does not need

    write_page(
        path,
        "scores.html",
        result=result,
        ranked=ranked(result["videos"]),
        notes=notes(result),
        moments=[(name, moment, against_others(moment.preferences).tolist()) for name, moment in worst],
        config=config,
        text=_printable,
    )
    say(f"Wrote {path}")


def _printable(name: str) -> str:
    """A file's name may hold bytes that are not UTF-8, or control codes that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "?", name)
