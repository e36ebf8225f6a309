"""Writing scenario files, without ever replacing one that somebody has written or changed."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from reindrive.config.errors import UserError, reading
from reindrive.config.files import write_text
from reindrive.config.seeds import digest
from reindrive.scene.edits import OpenScenario, as_entry
from reindrive.scene.scenarios import Scenario
from reindrive.scene.scene import PROMPT, SYNTHETIC
from reindrive.scene.xosc import AUTHOR

MARK = "# Written by reindrive, which replaces it only while it is unchanged: "


def require_replaceable(path: Path, overwrite: bool, picture: Path | None = None) -> None:
    if path.is_dir() or path.suffix.lower() not in (".yaml", ".yml"):
        raise UserError(f"--output is {path}; give the name of a file that ends in .yaml.")
    for own in () if overwrite else filter(None, (path, picture)):
        with reading(own, "Choose another --output."):
            if own.exists() and not _is_ours(own.read_bytes()):
                raise UserError(
                    f"{own} exists, and is not as this command left it; choose another --output, or add "
                    "--overwrite true."
                )


def _is_ours(content: bytes) -> bool:
    head, _, body = content.replace(b"\r", b"").partition(b"\n")
    return head == (MARK + digest(body)).encode() or f"Software\0{AUTHOR}".encode() in content[:200]


def write_scenarios(path: Path, scenarios: Sequence[Scenario], note: str) -> None:
    entries = [_entry(scenario, path.resolve().parent) for scenario in scenarios]
    body = yaml.safe_dump({"scenarios": entries}, sort_keys=False, default_flow_style=None, width=120)
    body = f"# {' '.join(''.join(c if c.isprintable() else ' ' for c in note).split())}\n{body}"
    write_text(path, f"{MARK}{digest(body.encode())}\n{body}")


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
