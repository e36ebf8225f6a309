"""Writing scenario files."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from reindrive.authoring.own_files import require_own, write_own
from reindrive.config.errors import UserError
from reindrive.scene.edits import OpenScenario, as_entry
from reindrive.scene.scenarios import Scenario
from reindrive.scene.scene import PROMPT, SYNTHETIC


def require_replaceable(path: Path, overwrite: bool) -> None:
    if path.is_dir() or path.suffix.lower() not in (".yaml", ".yml"):
        raise UserError(f"--output is {path}; give the name of a file that ends in .yaml.")
    require_own(path, overwrite)


def write_scenarios(path: Path, scenarios: Sequence[Scenario], note: str) -> None:
    entries = [_entry(scenario, path.resolve().parent) for scenario in scenarios]
    body = yaml.safe_dump({"scenarios": entries}, sort_keys=False, default_flow_style=None, width=120)
    body = f"# {' '.join(''.join(c if c.isprintable() else ' ' for c in note).split())}\n{body}"
    write_own(path, body.encode())


def _entry(scenario: Scenario, folder: Path) -> dict[str, Any]:
    def relative(source: str) -> str:
        return source if not source or source.startswith(SYNTHETIC) else os.path.relpath(source, folder)

    edits = [as_entry(edit) for edit in scenario.edits]
    for entry in edits:
        if own := entry.get(OpenScenario.word):
            own["file"] = relative(own["file"])
    entry = {
        "name": scenario.name,
        **{key: relative(getattr(scenario, key)) for key in ("scene", "condition", "reference")},
        "start": scenario.start,
        "cameras": list(scenario.cameras),
        "prompt": scenario.prompt != PROMPT and scenario.prompt,
        "held_out": scenario.held_out,
        "edits": edits,
    }
    return {key: value for key, value in entry.items() if value}
