"""What an actor did, told from its geometry alone. No network is trained on these tests or given their answers."""

from dataclasses import replace

import numpy as np

from reindrive.traffic.request import PACED, Role
from reindrive.traffic.tracks import STEP_S, Array, rate

IN_LANE_M = 1.3
"""An actor whose centre is this near the ego's route is in its lane."""


def describe(category: str, poses: Array, ego_m: Array) -> Role | None:
    """From poses [T, 3] in route coordinates. None for motion that is none of the manoeuvres."""
    speed = np.linalg.norm(rate(poses[:, :2]), axis=1)
    manoeuvre, left_m = _manoeuvre(poses, speed, ego_m)
    if manoeuvre is None:
        return None
    side = "any" if abs(left_m) < IN_LANE_M else "left" if left_m > 0 else "right"
    return Role(category, manoeuvre, side, _pace(speed) if manoeuvre in PACED else "steady")


def shows(asked: Role, seen: Role | None) -> bool:
    """Whether what was seen is the category, manoeuvre, side and change of pace that were asked for."""
    if seen and (asked.manoeuvre, asked.pace, seen.manoeuvre) == ("lane_change", "brake", "pull_over"):
        seen = replace(seen, manoeuvre="lane_change", pace="brake")
    return (
        seen is not None
        and (asked.category, asked.manoeuvre) == (seen.category, seen.manoeuvre)
        and asked.side in ("any", seen.side)
        and (asked.pace == seen.pace or (asked.pace, seen.pace) == ("slow", "brake"))
    )


def _manoeuvre(poses: Array, speed: Array, ego_m: Array) -> tuple[str | None, float]:
    """The manoeuvre, and the offset to the left that gives its side."""
    along, left, heading = poses.T
    askew, turn = np.degrees(np.arccos(np.cos(heading[0]))), np.degrees(heading[-1] - heading[0])
    starts_in, ends_in = np.abs(left[[0, -1]]) < IN_LANE_M
    if speed.sum() * STEP_S < 1:
        return "stand", left[0]
    if 55 < askew < 125:
        return "cross" if not starts_in and np.abs(left).min() < IN_LANE_M and abs(turn) < 45 else None, left[0]
    if askew >= 125:
        if abs(turn) > 45:
            return "turn_across" if left[0] > IN_LANE_M > left[-1] else None, left[0]
        return "wrong_way" if ends_in else "oncoming", left[0]
    if abs(turn) > 50:
        return "u_turn" if abs(turn) > 135 else "turn", turn
    if along[-1] < along[0]:
        return "reverse", left[0]
    if abs(left[-1] - left[0]) > 1.6 and ends_in and not starts_in:
        return None if along[-1] < ego_m[-1] - 10 else "pull_out" if speed[0] < 1 else "cut_in", left[0]
    if abs(left[-1] - left[0]) > 1.6 and starts_in:
        return "pull_over" if speed[-1] < 0.7 else "lane_change", left[-1]
    if left.max() > 0.4 and left.min() < -0.4:
        return "weave", 0.0
    if not starts_in and along[0] < ego_m[0] + 1 and along[-1] > ego_m[-1] + 4:
        return "overtake", left[0]
    return "drive" if np.ptp(left) < 1.6 else None, left[0]


def _pace(speed: Array) -> str:
    first, last = speed[:5].mean(), speed[-2:].mean()
    if first - last > 0.8 and (last < 0.3 * first or (speed[:-5] - speed[5:]).max() / (5 * STEP_S) > 4.2):
        return "brake"
    return "slow" if first - last > max(1.2, 0.1 * first) else "accelerate" if last - first > 1.2 else "steady"
