"""`reindrive score`."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from reindrive.config.command import positionals
from reindrive.config.errors import Problems, UserError
from reindrive.perception.detectors import require_detector
from reindrive.reward.judge import require_access
from reindrive.scoring.boxes import read_boxes
from reindrive.scoring.folders import interval, like_named
from reindrive.scoring.presentation import report_path, show, write_report
from reindrive.scoring.scorer import Moment, NoVehicle, Ranking, Scorer, ScorerConfig

__all__ = ["ScoreConfig", "score", "show"]
MOMENTS_SHOWN = 120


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
        report = report_path(config.report)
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
        write_report(report, result, worst, config)
    return result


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
