"""`reindrive export`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from reindrive.authoring.openscenario import document
from reindrive.authoring.own_files import require_own, write_own
from reindrive.authoring.real_time import play
from reindrive.config.console import say
from reindrive.config.errors import Problems, UserError
from reindrive.data_builders.cases import CaseConfig, plan_cases
from reindrive.scene.edits import OpenScenario


@dataclass(frozen=True, kw_only=True)
class ExportConfig(CaseConfig):
    """Write all trajectories over each scenario's clip, as OUTPUT/NAME.xosc (OpenSCENARIO 1.2)."""

    output: str
    """The folder for the files."""
    overwrite: bool = False
    """Replace a file that this command did not write, or that has been changed since."""
    completion: ClassVar[str] = "none"  # type: ignore[misc]  # no option here, since it moves nothing


def export(config: ExportConfig) -> dict[str, Any]:
    """Return `files`, the paths written, in the order of the scenarios."""
    if config.clip.frames < 2:
        raise UserError("clip.frames is 1, and a trajectory needs two vertices; use 5 or more.")
    plans = [plan for plan in plan_cases(config) if plan.scenario.name == plan.family]
    paths = {plan: Path(config.output).expanduser() / f"{plan.scenario.name}.xosc" for plan in plans}
    inputs = {edit.file for plan in plans for edit in plan.scenario.edits if isinstance(edit, OpenScenario)}
    problems = Problems()
    for plan, path in paths.items():
        with problems.at(plan.place):
            if plan.scenario.condition:
                raise UserError("a condition video has no trajectories to export; leave this scenario out.")
            if str(path.resolve()) in inputs:
                raise UserError(f"{path} is an input of this set; choose another --output.")
            require_own(path, config.overwrite)
    problems.raise_any()
    for plan, played in play(plans, config.clip):
        write_own(paths[plan], document(plan.scenario, played))
        say(f"Wrote {paths[plan]}")
    return {"files": list(map(str, paths.values()))}
