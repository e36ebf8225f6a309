"""The study's figures as Markdown tables."""

from statistics import fmean, stdev
from typing import Any

from reindrive.nano.surround.measures import WEATHERS

COMPARISONS = (
    ("frozendrive", "frozendrive-separate-views", ("view_disagreement",)),
    ("panacea-image", "panacea-image-separate-views", ("view_disagreement",)),
    ("frozendrive", "frozendrive-separate-frames", ("flicker",)),
    ("panacea", "panacea-separate-frames", ("flicker",)),
    ("panacea", "panacea-one-stage", ("feature_distance", "flicker", "view_disagreement", "vehicle_ap")),
    ("frozendrive", "frozendrive-plain-loss", ("bus_error", "cyclist_error", "bus_ap", "cyclist_ap")),
)
"""An arm, its control, and what they are compared in."""
TABLES = (
    ("view_disagreement", "flicker", "feature_distance", "vehicle_ap", "pedestrian_ap", "bus_ap", "cyclist_ap"),
    ("old_place_before", "old_place_after", "new_place_before", "new_place_after"),
    (*(f"{weather}_share" for weather in WEATHERS), "night_vehicle_ap", "classifier_accuracy"),
    ("vehicle_ap_by_night", "pedestrian_ap_by_night", "vehicle_ap_by_day", "pedestrian_ap_by_day"),
)


def show(rows: dict[str, dict[str, Any]]) -> None:
    """A difference carries its standard error over the scenes, where each scene has a number of its own."""
    compared = [
        (key, arm, control, _mean(own := rows[arm][key]), _mean(other := rows[control][key]), _change(own, other))
        for arm, control, keys in COMPARISONS
        for key in keys
        if arm in rows and control in rows
    ]
    _print(("measure", "arm", "control", "arm's", "control's", "difference"), compared)
    for keys in TABLES:
        own = {name: row for name, row in rows.items() if keys[0] in row}
        _print(("", *keys), [(name, *(_mean(row.get(key)) for key in keys)) for name, row in own.items()])


def _mean(value: Any) -> str:
    numbers = [number for number in (value if isinstance(value, list) else [value]) if number is not None]
    return f"{fmean(numbers):.3g}" if numbers else "-"


def _change(own: Any, other: Any) -> str:
    if not isinstance(own, list):
        return "-" if own is None or other is None else f"{own - other:+.3g}"
    changes = [one - two for one, two in zip(own, other, strict=True)]
    return f"{fmean(changes):+.2f} ± {stdev(changes) / len(changes) ** 0.5:.2f}" if len(changes) > 1 else "-"


def _print(head: tuple[str, ...], lines: list[Any]) -> None:
    if lines:
        print(*(f"| {' | '.join(line)} |" for line in (head, ["---"] * len(head), *lines)), sep="\n", end="\n\n")
