"""`reindrive audit`: how far a judge can be trusted on the vehicles of some footage."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from rich.table import Table
from torch import Generator, Tensor

from reindrive.config.command import positionals
from reindrive.config.console import progress
from reindrive.config.errors import Problems, UserError, require_at_least
from reindrive.config.seeds import seeded
from reindrive.data_builders.damage import KINDS
from reindrive.data_builders.footage_triplets import sighted
from reindrive.media.alignment import Align
from reindrive.media.footage import open_all
from reindrive.render.retouch import as_bytes, as_float, between
from reindrive.reward.calibration import accuracy, calibration_error
from reindrive.reward.judge import Judge, require_access
from reindrive.scoring.probes import CHEATS, HARMLESS, UNSEEN
from reindrive.scoring.scorer import ScorerConfig, embed
from reindrive.scoring.tables import print_table

TRAINED = {kind.__name__: kind for kind in KINDS}
CHANGES = TRAINED | UNSEEN | CHEATS | HARMLESS
PLACE = {name: place for place, name in enumerate(CHANGES, 1)}
STRENGTHS = (0.3, 1.0)


@dataclass(frozen=True, kw_only=True)
class AuditConfig(ScorerConfig):
    """Damage each vehicle of some clean footage in many ways, and count how often the judge notices."""

    footage: tuple[str, ...] = positionals("Videos, folders of frames or images that the judge was not trained on.")
    min_size_px: float = 32
    """Vehicles smaller than a square of this side are left out."""
    seed: int = 0
    """Decides every random draw."""
    # No options here, since each clip is read alone.
    fps: ClassVar[None] = None  # type: ignore[misc]
    align: ClassVar[Align] = "auto"  # type: ignore[misc]

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(8, min_size_px=self.min_size_px)


def audit(config: AuditConfig) -> dict[str, Any]:
    """Return what `measure` does."""
    problems = Problems()
    with problems.at():
        require_access(config.judge)
    with problems.at():
        clips = open_all(config.footage)
    problems.raise_any()
    detector = config.load_detector()
    crops = [
        crop[0]
        for clip in progress(clips, "Finding vehicles")
        for _, image, units in sighted(clip, config.frames_of(clip.times_s), detector, config.min_size_px)
        for crop in units.cut(image[None, None])
    ]
    if not crops:
        raise UserError(f"no vehicle of at least {config.min_size_px:g} px was found; give footage that shows some.")
    return measure(Judge.load(config.judge).to(config.torch_device), crops, config)


@torch.no_grad()
def measure(judge: Judge, crops: list[Tensor], config: AuditConfig) -> dict[str, Any]:
    logits = [
        judge.head(embed(judge, changed(crop, seeded(config.seed, "audit", number)), config)).cpu()
        for number, crop in enumerate(progress(crops, "Judging"))
    ]
    return summarise(torch.stack(logits), config.threshold)


def changed(crop: Tensor, dice: Generator) -> list[Tensor]:
    """The uint8 crop, and then each of CHANGES at a random strength."""
    return [crop, *(as_bytes(change(as_float(crop), between(*STRENGTHS, dice), dice)) for change in CHANGES.values())]


def summarise(logits: Tensor, threshold: float) -> dict[str, Any]:
    """From logits [vehicles, K, K] over `changed` to shares of pairs. docs/judge.md defines each."""
    trained, unseen = ([PLACE[name] for name in kinds] for kinds in (TRAINED, UNSEEN))
    clean, decisive = logits[:, 0], logits.sigmoid() > threshold

    def share(values: Tensor) -> float:
        return float(values.float().mean())

    return {
        "vehicles": len(logits),
        "trained_accuracy": accuracy(clean[:, trained]),
        "unseen_accuracy": accuracy(clean[:, unseen]),
        "calibration_error": calibration_error(clean[:, trained + unseen].flatten()),
        "damage_decisive": share(decisive[:, 0, trained + unseen]),
        "accuracy_by_kind": {name: accuracy(clean[:, PLACE[name]]) for name in TRAINED | UNSEEN},
        "cheat_wins": {name: share(decisive[:, PLACE[name], 0]) for name in CHEATS},
        "harmless": {
            name: {
                "beats_damage": accuracy(logits[:, PLACE[name], trained + unseen]),
                "loses_to_damage": share(decisive[:, trained + unseen, PLACE[name]]),
                "decisive_against_clean": share(decisive[:, 0, PLACE[name]] | decisive[:, PLACE[name], 0]),
            }
            for name in HARMLESS
        },
    }


def show(result: dict[str, Any]) -> None:
    table = Table("Measure", "Share", title=f"{result['vehicles']} vehicles")

    def add(prefix: str, values: dict[str, Any]) -> None:
        for name, value in values.items():
            if isinstance(value, dict):
                add(f"{prefix}{name}.", value)
            elif name != "vehicles":
                table.add_row(prefix + name, f"{value:.3f}")

    add("", result)
    print_table(table)
