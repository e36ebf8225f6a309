"""What a sentence can ask for."""

from dataclasses import dataclass
from typing import Any

from reindrive.scene.props import CATEGORIES, VEHICLES
from reindrive.scene.scene import PROMPT

MANOEUVRES = {
    "cut_in": "cut in",
    "lane_change": "change lane",
    "drive": "go ahead or alongside",
    "overtake": "overtake",
    "oncoming": "come the other way",
    "wrong_way": "come at the ego in its lane",
    "cross": "cross",
    "turn": "turn off",
    "turn_across": "turn across the ego's path",
    "u_turn": "make a U-turn",
    "pull_out": "pull out",
    "pull_over": "pull over",
    "stand": "stand",
    "reverse": "reverse",
    "weave": "weave",
}
ON_FOOT = ("cross", "drive", "stand")
PACED = ("cut_in", "lane_change", "drive", "overtake", "oncoming", "cross", "weave")
"""The manoeuvres that a change of speed may follow."""
CRASHING = ("cut_in", "drive", "wrong_way", "cross", "turn_across", "pull_out", "stand", "reverse")
OFF_ROAD = ("cross", "turn", "turn_across", "u_turn")
"""These lead into side roads, which no scene marks."""
MAX_ACTORS = 2
ACTOR_LABELS = {
    "category": ("none", *CATEGORIES),
    "manoeuvre": tuple(MANOEUVRES),
    "side": ("any", "left", "right"),
    "pace": ("steady", "brake", "slow", "accelerate"),
    "manner": ("plain", "sharp", "gentle"),
    "crash": ("no", "yes"),
}
WEATHER = {"any": "", "rain": "in the rain", "snow": "in the snow", "fog": "in fog", "sun": "in sunshine"}
WEATHER["overcast"] = "under an overcast sky"
TIMES = {"any": "", "night": "at night", "dusk": "at dusk", "dawn": "at dawn", "day": "in daylight"}
SENTENCE_LABELS = {"supported": ("no", "yes"), "weather": tuple(WEATHER), "time": tuple(TIMES)}
SIZES_M = {name: shape[:2] for name, shape in VEHICLES.items()} | {"pedestrian": (0.6, 0.6), "cyclist": (1.8, 0.6)}
SUPPORTED = (
    f"Describe one or two actors ({', '.join(CATEGORIES)}) and what each does: {', '.join(MANOEUVRES.values())}. "
    "Pedestrians cross, walk along or stand. You may add a side, braking or accelerating, a collision with the ego, "
    'weather and time of day, as in "a truck cuts in from the left and brakes hard, in the rain". '
    "Spins, rollovers and the ego's own manoeuvres are edits in a scenario file."
)


@dataclass(frozen=True)
class Role:
    """One actor's part. `side` is where it comes from, or for a lane change, turn or pull-over, where it goes."""

    category: str
    manoeuvre: str
    side: str = "any"
    pace: str = "steady"
    manner: str = "plain"
    crash: str = "no"
    gap: str = "any"
    """Near or far. The reader has no label for it: the trajectory model takes it from the words."""

    def __str__(self) -> str:
        details = [word for word in (self.side, self.pace, self.manner) if word not in ("any", "steady", "plain")]
        return ", ".join([f"{self.category}: {self.manoeuvre}", *details, *["collision"] * (self.crash == "yes")])


@dataclass(frozen=True)
class Request:
    text: str
    roles: tuple[Role, ...] = ()
    """None in a sentence that is to be refused."""
    weather: str = "any"
    time: str = "any"

    @property
    def supported(self) -> str:
        return "yes" if self.roles else "no"

    @property
    def prompt(self) -> str:
        return " ".join(filter(None, (PROMPT, WEATHER[self.weather], TIMES[self.time])))

    def actor_labels(self) -> list[list[int]]:
        """[MAX_ACTORS, labels]; zeros for an absent actor."""
        rows = [_indices(role, ACTOR_LABELS) for role in self.roles]
        return rows + [[0] * len(ACTOR_LABELS)] * (MAX_ACTORS - len(rows))

    def sentence_labels(self) -> list[int]:
        return _indices(self, SENTENCE_LABELS)


def _indices(holder: Any, labels: dict[str, tuple[str, ...]]) -> list[int]:
    return [values.index(getattr(holder, name)) for name, values in labels.items()]
