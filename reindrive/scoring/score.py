"""`reindrive score`."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from rich.table import Table

from reindrive.config.command import positionals
from reindrive.config.console import say
from reindrive.config.errors import Problems, UserError
from reindrive.perception.detectors import require_detector
from reindrive.report.page import write_page
from reindrive.reward.judge import require_access
from reindrive.scoring.boxes import read_boxes
from reindrive.scoring.folders import interval, like_named
from reindrive.scoring.scorer import Moment, NoVehicle, Ranking, Scorer, ScorerConfig, against_others
from reindrive.scoring.tables import print_table

MOMENTS_SHOWN = 120
NOTED_LEFT_OVER_S = 0.25
Moments = list[tuple[str, Moment]]
"""Each with the name of its pair, if it has one."""


@dataclass(frozen=True, kw_only=True)
class ScoreConfig(ScorerConfig):
    """Rank videos of one scene by how well their vehicles look, or compare two folders of like-named videos."""

    videos: tuple[str, ...] = positionals("Two or more videos or folders of frames; or two folders of videos.")
    boxes: str | None = None
    """In place of the detector: CSV with frame (from 0), left, top, right and bottom, or a label file of `generate`."""
    boxes_of: str | None = None
    """The video whose frames and pixels the boxes count, if the videos differ in those."""
    report: str | None = None
    """An HTML file to write, with each vehicle's crops side by side and the worst moments first."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.videos, str | Path) or len(self.videos) < 2:
            raise UserError("a judge compares videos; give two or more of one scene, or two folders of videos.")
        if self.boxes_of is not None and self.boxes is None:
            raise UserError("boxes_of names the video that a boxes file fits; give the file as --boxes.")


def score(config: ScoreConfig) -> dict[str, Any]:
    """Return `videos`, in argument order, each with `path`, `win_rate` and `preference`; and `units` and `frames`.

    `left_over_s` and `in_grey` say what was not compared. Two folders give those in each of `pairs`, and add each
    folder's `interval`, and `left_out`.
    """
    paths, problems, groups = [Path(video).expanduser() for video in config.videos], Problems(), {}
    pairs, left_out = like_named(paths)
    for name, group in (pairs or {"": paths}).items():
        with problems.at():
            groups[name] = config.aligned(group)
    with problems.at():
        require_access(config.judge)
    with problems.at():
        if config.boxes is None:
            require_detector(config.detector)
    with problems.at():
        report = _report_path(config.report)
    if pairs and config.boxes is not None:
        problems.messages.append("a boxes file fits one scene; leave out --boxes, or score one pair at a time.")
    problems.raise_any()
    boxes = None if config.boxes is None else read_boxes(Path(config.boxes).expanduser(), groups[""], config.boxes_of)

    scorer, results, worst = Scorer(config), {}, list[tuple[str, Moment]]()
    for name, videos in groups.items():
        try:
            ranking = scorer.rank_aligned(videos, boxes, MOMENTS_SHOWN if report else 0)
        except NoVehicle:
            if not pairs:
                raise
            left_out[name] = "no vehicle was found"
            continue
        results[name] = _result(pairs.get(name, config.videos), ranking) | {"left_over_s": round(videos.left_over_s, 3)}
        worst = sorted(worst + [(name, moment) for moment in ranking.worst], key=lambda shown: -shown[1].severity)
        del worst[MOMENTS_SHOWN:]
    result = _paired(config, results, left_out) if pairs else results[""]
    if report:
        _write_report(report, result, worst, config)
    return result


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


def _result(paths: Any, ranking: Ranking) -> dict[str, Any]:
    videos = [
        {"path": str(path), "win_rate": win_rate, "preference": preference}
        for path, win_rate, preference in zip(paths, ranking.win_rate, ranking.preference, strict=True)
    ]
    return {"videos": videos, "units": len(ranking.units), "frames": ranking.frames, "in_grey": ranking.in_grey}


def _paired(config: ScoreConfig, results: dict[str, dict[str, Any]], left_out: dict[str, str]) -> dict[str, Any]:
    """Every pair counts the same."""
    if not results:
        raise NoVehicle(
            f"no vehicle was found in any pair of {config.videos[0]} and {config.videos[1]}, so there is nothing to "
            "score. Raise --frames, or lower --detector_threshold or --min_size_px."
        )
    folders = []
    for place, path in enumerate(config.videos):
        own = {key: [pair["videos"][place][key] for pair in results.values()] for key in ("win_rate", "preference")}
        means = {key: round(fmean(values), 6) for key, values in own.items()}
        folders.append({"path": str(path), **means, "interval": interval(own["preference"])})
    counts = {key: sum(pair[key] for pair in results.values()) for key in ("units", "frames")}
    pairs = [{"name": name, **pair} for name, pair in results.items()]
    return {"videos": folders, **counts, "pairs": pairs, "left_out": left_out}


def _report_path(name: str | None) -> Path | None:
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


def _write_report(path: Path, result: dict[str, Any], worst: Moments, config: ScoreConfig) -> None:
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
