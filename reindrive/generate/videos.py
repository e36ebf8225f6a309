"""`reindrive generate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reindrive.config.console import progress, say
from reindrive.config.files import make_folder
from reindrive.config.seeds import seeded
from reindrive.data_builders.cases import CaseConfig, build_cases
from reindrive.generators.base import SamplingConfig, sample_latents
from reindrive.generators.lora import find_adapter, load_adapter, trained_on
from reindrive.generators.wan import WanVace, find_model
from reindrive.media import write_video


@dataclass(frozen=True, kw_only=True)
class GenerateConfig(CaseConfig, SamplingConfig):
    """Generate each scenario's video, as OUTPUT/NAME.mp4."""

    output: str
    """The folder for the videos."""
    model: str | None = None
    """nano, a hub id or a folder; by default the model that the adapter was trained on, or else nano."""
    adapter: str | None = None
    """An RL run's folder, or its adapter/ or best/."""
    seed: int = 0
    """With a scenario's name, decides its noise."""


def generate(config: GenerateConfig) -> dict[str, Any]:
    """Return `videos`, the paths written, in the order of the scenarios."""
    adapter = find_adapter(config.adapter) if config.adapter else None
    model = find_model(config.model or (adapter and trained_on(adapter)) or "nano")
    cases = build_cases(config)
    folder = make_folder(Path(config.output).expanduser())
    generator = WanVace.load(model, config)
    if adapter:
        load_adapter(generator.pipeline, adapter)
    paths = [folder / f"{case.scenario.name}.mp4" for case in cases]
    for case, path in zip(progress(cases, "Generating"), paths, strict=True):
        seeds = [seeded(config.seed, case.scenario.name)]
        latents = sample_latents(generator, generator.prepare(case.condition), seeds, config.solver_steps)
        write_video(path, generator.decode(latents)[0], case.fps)
        say(f"Wrote {path}")
    return {"videos": list(map(str, paths))}
