"""`reindrive generate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reindrive.config.compute import Compute
from reindrive.config.console import progress, say
from reindrive.config.errors import require_at_least
from reindrive.config.files import make_folder
from reindrive.config.seeds import seeded
from reindrive.data_builders.cases import CaseConfig, build_cases
from reindrive.generators.base import SamplingConfig, sample_latents
from reindrive.generators.lora import find_adapter, load_adapter
from reindrive.generators.origin import Origin
from reindrive.generators.wan import WanVace, find_model
from reindrive.media import write_video
from reindrive.scene import Clip


@dataclass(frozen=True, kw_only=True)
class GenerateConfig(Compute):
    """Generate each scenario's video, as OUTPUT/NAME.mp4.

    The model, the clip's size and the solver steps default to those that the adapter was trained with.
    """

    scenarios: str
    """A scenario file, or the name of a shipped set."""
    output: str
    """The folder for the videos."""
    adapter: str | None = None
    """An RL run's folder, or its adapter/ or best/."""
    model: str | None = None
    """nano, a hub id or a folder."""
    clip: Clip | None = None
    """The size of each video, set as --clip.frames, --clip.height and --clip.width."""
    solver_steps: int | None = None
    """Network calls per video."""
    seed: int = 0
    """With a scenario's name, decides its noise."""
    workers: int | None = None
    """Processes that render scenes; by default one per core, up to 8."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.solver_steps is not None:
            require_at_least(1, solver_steps=self.solver_steps)


def generate(config: GenerateConfig) -> dict[str, Any]:
    """Return `videos`, the paths written, in the order of the scenarios."""
    adapter = find_adapter(config.adapter) if config.adapter else None
    origin = (adapter and Origin.beside(adapter)) or Origin("nano", None, Clip(), None)
    model = find_model(config.model or origin.model)
    origin.require_same_weights(model)
    steps = config.solver_steps or origin.solver_steps or SamplingConfig.solver_steps
    cases = build_cases(CaseConfig(scenarios=config.scenarios, clip=config.clip or origin.clip, workers=config.workers))
    folder = make_folder(Path(config.output).expanduser())
    generator = WanVace.load(model, config)
    if adapter:
        load_adapter(generator.pipeline, adapter)
    paths = [folder / f"{case.scenario.name}.mp4" for case in cases]
    for case, path in zip(progress(cases, "Generating"), paths, strict=True):
        seeds = [seeded(config.seed, case.scenario.name)]
        latents = sample_latents(generator, generator.prepare(case.condition), seeds, steps)
        write_video(path, generator.decode(latents)[0], case.fps)
        say(f"Wrote {path}")
    return {"videos": list(map(str, paths))}
