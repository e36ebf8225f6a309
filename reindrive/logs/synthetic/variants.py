"""The words after a seed, as in `synthetic:7+ring+night+rain`."""

from dataclasses import dataclass

from reindrive.config.errors import UserError, unknown

RING = "ring"
TIMES = ("day", "dusk", "night")
WEATHERS = ("clear", "rain", "snow", "fog")


@dataclass(frozen=True)
class Variant:
    ring: bool = False
    """Six cameras all round, the street behind as well as ahead, and now and then a bus or a cyclist."""
    time: str = TIMES[0]
    weather: str = WEATHERS[0]

    @staticmethod
    def of(text: str) -> "Variant":
        words = {word.strip() for word in text.lower().split("+")} - {""}
        if strange := words - {RING, *TIMES, *WEATHERS}:
            raise UserError(unknown("variant of the synthetic world", min(strange), (RING, *TIMES, *WEATHERS)))
        chosen = [[word for word in kind if word in words] or [kind[0]] for kind in (TIMES, WEATHERS)]
        if clash := next((found for found in chosen if len(found) > 1), None):
            raise UserError(f"a synthetic scene cannot be both {clash[0]} and {clash[1]}; remove one.")
        return Variant(RING in words, chosen[0][0], chosen[1][0])

    def __str__(self) -> str:
        return "".join(f"+{word}" for word in [RING] * self.ring + self._unusual)

    @property
    def description(self) -> str:
        """Empty on a clear day."""
        return " ".join(f"{word.capitalize()}." for word in self._unusual)

    @property
    def _unusual(self) -> list[str]:
        return [word for word in (self.time, self.weather) if word not in (TIMES[0], WEATHERS[0])]


PLAIN = Variant()
