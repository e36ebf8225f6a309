"""Notice a collapse by signals that the reward cannot hide."""

from dataclasses import dataclass

from reindrive.config.errors import require_at_least

History = dict[str, list[tuple[int, float]]]
ALARM = 2
"""A step whose rollouts lie this factor outside the range of those before it is evaluated at once."""
ALARM_WINDOW = 100


@dataclass(frozen=True)
class Guards:
    """When a run counts as collapsed. Ratios are to the starting model, on the same scenarios and noise."""

    stop: bool = True
    """End a collapsed run. Either way, a collapsed adapter is never kept as the best."""
    max_change: float = 2.0
    """The factor by which sharpness or motion may rise or fall."""
    min_diversity: float = 0.1
    """The least ratio of the differences between samples of one condition."""
    max_background_drift: float = 0.12
    """The most that pixels outside the vehicles may change on average, as a share of black to white."""
    max_foreign_colour: float = 0.005
    """The most of the vehicles' windows that may take a colour which neither the start nor the condition has."""
    min_win_probability: float = 0.25
    """The least E(c), where the judge is the only reward."""
    max_tied_steps: int = 30
    """Steps in a row in which no group has a decisive pair."""

    def __post_init__(self) -> None:
        require_at_least(1, **{"guards.max_change": self.max_change, "guards.max_tied_steps": self.max_tied_steps})

    def collapse(self, signals: dict[str, float], win_probability: float | None) -> str | None:
        """The reason, if there is one."""
        reasons = []
        for name, low, high in (("sharpness", "blurred", "speckled"), ("motion", "frozen", "begun to flicker")):
            if not 1 / self.max_change <= (ratio := signals[name]) <= self.max_change:
                reasons.append(f"the videos have {low if ratio < 1 else high} ({name} is {ratio:.2f} of its start)")
        if signals["diversity"] < self.min_diversity:
            reasons.append(f"all samples are alike (diversity is {signals['diversity']:.2f} of its start)")
        if signals["background_drift"] > self.max_background_drift:
            reasons.append(f"the background has drifted by {signals['background_drift']:.2f} of black to white")
        if signals["foreign_colour"] > self.max_foreign_colour:
            reasons.append(f"{signals['foreign_colour']:.1%} of the vehicles has colours that the scene lacks")
        if win_probability is not None and win_probability < self.min_win_probability:
            reasons.append(f"the judge prefers the starting model (E(c) is {win_probability:.2f})")
        return "; ".join(reasons) or None

    def alarmed(self, history: History) -> bool:
        """Whether to evaluate now. Conditions differ from step to step, so rollouts alone decide nothing."""
        for name in ("sharpness", "motion", "diversity"):
            *earlier, latest = (value for _, value in history[f"rollout/{name}"][-ALARM_WINDOW:])
            if earlier and not min(earlier) / ALARM <= latest <= max(earlier) * ALARM:
                return True
        return self.stop and bool(self.starvation(history))

    def starvation(self, history: History) -> str | None:
        shares = [share for _, share in history.get("reward/tied_groups", [])[-self.max_tied_steps :]]
        if shares == [1] * self.max_tied_steps:
            return f"no group had a decisive pair for {self.max_tied_steps} steps, so nothing is being learnt"
        return None
