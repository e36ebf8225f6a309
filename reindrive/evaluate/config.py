"""The options of `reindrive evaluate`."""

from dataclasses import dataclass

from reindrive.config.command import several
from reindrive.config.errors import UserError, require_at_least, unknown
from reindrive.data_builders.cases import ScenarioConfig
from reindrive.data_builders.gaussians import ONLY_THE_EGO
from reindrive.evaluate.protocols import PROTOCOLS
from reindrive.generate.surround import AnyModelConfig
from reindrive.metrics.networks import NetworkChoices
from reindrive.render.units import MIN_SIZE_PX


@dataclass(frozen=True, kw_only=True)
class EvaluateConfig(AnyModelConfig, ScenarioConfig):
    """Measure a model or adapter, into OUTPUT/report.html and OUTPUT/evaluation.json."""

    scenarios: str = "nano"
    """A scenario file, or the name of a shipped set. If any are held out, only those are used."""
    output: str = "runs/evaluation"
    """The folder for the report. An earlier evaluation there is replaced."""
    protocols: tuple[str, ...] = several(f"Any of {', '.join(PROTOCOLS)}.", tuple(PROTOCOLS))
    baseline: str | None = None
    """The model to compare with, on the same noise; by default an adapter's own model, without the adapter."""
    judge: str | None = None
    """Gives E(c): nano, footage or a folder written by `reindrive judge`; by default footage above 128 rows."""
    units: str = "scene"
    """Where the judge looks: `scene`, or a detector run on the baseline's video."""
    min_size_px: float = MIN_SIZE_PX
    """Vehicles smaller than a square of this side have no E(c) or true error."""
    networks: NetworkChoices = NetworkChoices()
    detected_frames: int = 2
    """How many frames of each video go to networks.detector, which is the slowest on a CPU."""
    samples: int = 1
    """Videos per scenario. Their noise is that of an RL run's own evaluation."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, samples=self.samples, detected_frames=self.detected_frames)
        for name in self.protocols:
            if name.lower() not in PROTOCOLS:
                raise UserError(unknown("protocol", name, PROTOCOLS))
            if name.lower() == "vehicle_shift" and self.reconstruction:
                raise UserError(f"leave vehicle_shift out of --protocols. {ONLY_THE_EGO}")
