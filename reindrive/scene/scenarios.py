"""Scenario files, and the seeded set that their ranges, samples and scenes expand into."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cache
from itertools import product
from pathlib import Path
from typing import Literal

import yaml

from reindrive.config import nodes
from reindrive.config.errors import Problems, UserError, require_at_least
from reindrive.config.files import find_config
from reindrive.config.seeds import digest
from reindrive.scene.drafts import Draft, Drafter
from reindrive.scene.edits import Edit
from reindrive.scene.scene import PROMPT, SYNTHETIC

MAX_SCENARIOS = 20_000
MAX_PARTS = 400_000
"""Of scenarios, edits and keyframes together, once a set is expanded."""
MAX_NAME_BYTES = 200
NOT_IN_NAMES = r'/\\:*?"<>|\x00-\x1f'
AUTO, ALL = "auto", "all"


@dataclass(frozen=True, kw_only=True)
class Scenario:
    name: str
    """Names the scenario's output files."""
    scene: str = ""
    """A stored scene, a raw log or synthetic:SEED."""
    condition: str = ""
    """A video of pseudo-images, in place of a scene."""
    reference: str = ""
    """The image that goes with that video."""
    start: int | Literal["auto"] = 0
    cameras: tuple[str, ...] = ()
    """One or more, or `all`; by default the scene's first. Edits choose their actors in the first one's view."""
    camera: str | None = None
    """Which of them a planned video shows. In a file it is another word for `cameras`."""
    prompt: str = PROMPT
    edits: tuple[Edit, ...] = ()
    held_out: bool = False
    """Evaluate on this scenario, and never train on it."""
    optional: bool = False
    """It is being tried on several scenes, so one that does not suit it is passed over. Files do not give this."""

    def __post_init__(self) -> None:
        require_at_least(0, start=0 if self.start == "auto" else self.start)
        if not re.fullmatch(rf"[^.{NOT_IN_NAMES}][^{NOT_IN_NAMES}]*", self.name):
            raise UserError(f"the name '{self.name}' cannot name a file; drop any leading dot and /\\:*?\"<>|.")
        if len(self.name.encode()) > MAX_NAME_BYTES:
            raise UserError(
                f"the name '{self.name[:20]}...' is too long for a file; use {MAX_NAME_BYTES} bytes at most."
            )

    @property
    def source(self) -> str:
        return self.condition or self.scene


KEYS = [*(column.name for column in fields(Scenario) if column.name != "optional"), "samples"]


@dataclass(frozen=True)
class _Entry:
    """One item of a file, before it is expanded."""

    draft: Draft
    scenes: list[str]
    samples: int
    files: dict[str, str]
    """The paths of a condition and its reference image."""
    replaced: frozenset[str] = frozenset()
    """The scenes that the file names, where others take their place."""


def read_scenarios(
    name_or_file: str, scenes: Sequence[str] = (), expand: Callable[[str], list[str]] = lambda source: [source]
) -> dict[str, Scenario]:
    """The scenarios of a shipped set or a file, each under the place where it stands. Paths become absolute.

    `scenes` take the place of those in the file. `expand` lists the scenes of a folder or of a range of seeds.
    """
    path = find_config(name_or_file, "scenarios", "scenario file")
    root = nodes.read_nodes(path)
    top = nodes.entries(root, ["scenarios", "seed"]) if root else {}
    if not (listed := nodes.items(top["scenarios"]) if "scenarios" in top else []):
        raise UserError(f"{path} has no scenarios; list them under `scenarios:`.")
    seed = nodes.scalar("seed", int, top["seed"]) if "seed" in top else 0
    entries, problems, drafter, expand = [], Problems(), Drafter(path.parent), cache(expand)
    count = parts = 0
    for node in listed:
        with problems.at():
            entries.append(_entry(node, drafter, path.parent, scenes, expand))
            copies = len(entries[-1].scenes) * entries[-1].samples
            count, parts = count + copies, parts + copies * entries[-1].draft.size
        if count > MAX_SCENARIOS or parts > MAX_PARTS:
            limit = f"{MAX_SCENARIOS:,} scenarios" if count > MAX_SCENARIOS else f"{MAX_PARTS:,} edits and keyframes"
            nodes.fail(node, f"here the set grows past {limit}; lower samples, give fewer scenes or split the file.")
    scenarios: dict[str, Scenario] = {}
    names: set[str] = set()
    for entry in entries:
        with problems.at():
            for scenario in _expanded(entry, seed, several=bool(scenes) or len(entry.scenes) > 1):
                if file_key(scenario.name) in names:
                    nodes.fail(
                        entry.draft.node, f"the name '{scenario.name}' is used twice; give each scenario its own."
                    )
                names.add(file_key(scenario.name))
                scenarios[f"{nodes.place(entry.draft.node)}, scenario '{scenario.name}'"] = scenario
    problems.raise_any()
    return scenarios


def file_key(name: str) -> str:
    """Equal for names that some file systems take for one."""
    return unicodedata.normalize("NFC", name).casefold()


def _entry(
    node: yaml.Node, drafter: Drafter, folder: Path, scenes: Sequence[str], expand: Callable[[str], list[str]]
) -> _Entry:
    given = {key: value for key, value in nodes.entries(node, KEYS).items() if not nodes.is_null(value)}
    samples = nodes.scalar("samples", int, given.pop("samples")) if "samples" in given else 1
    if samples < 1:
        nodes.fail(node, f"samples is {samples}; set it to 1 or more.")
    if "camera" in given and given.setdefault("cameras", camera := given.pop("camera")) is not camera:
        nodes.fail(camera, "camera and cameras mean the same; remove one.")
    if "name" in given:
        nodes.scalar("name", str, given["name"])
    keys: list[str] = [key for key in ("condition", "reference") if key in given]
    if files := {key: _absolute(nodes.scalar(key, str, given.pop(key)), folder) for key in keys}:
        if len(files) == 1:
            nodes.fail(node, "condition and reference go together: a video, and an image of its scene.")
        if extra := [key for key in ("scene", "cameras", "edits") if key in given]:
            nodes.fail(given[extra[0]], f"a scenario with a condition video has no {extra[0]}; remove one of them.")
        return _Entry(drafter.draft(Scenario, node, given), [""], samples, files)
    own = (
        [nodes.scalar("scene", str, item) for item in nodes.one_or_more(given.pop("scene"))] if "scene" in given else []
    )
    sources = [_absolute(source, Path() if scenes else folder) for source in scenes or own if source]
    if not sources:
        nodes.fail(node, "this scenario needs scene, or condition and reference; or give the command --scenes.")
    draft = drafter.draft(Scenario, node, given)
    found: dict[str, None] = {}
    for source in sources:
        with (problems := Problems()).at(nodes.place(node)):
            found |= dict.fromkeys(expand(source) if len(found) <= MAX_SCENARIOS else [])
        problems.raise_any()
    return _Entry(draft, list(found), samples, {}, frozenset(_absolute(source, folder) for source in own if scenes))


def _absolute(source: str, folder: Path) -> str:
    if source.lower().startswith(SYNTHETIC):
        return "".join(source.lower().split())
    return str((folder / Path(source).expanduser()).resolve())


def _expanded(entry: _Entry, seed: int, several: bool) -> Iterator[Scenario]:
    """Named NAME-SCENE-SAMPLE, less the parts of which there is only one."""
    name = entry.draft.values["name"]
    optional = several and entry.draft.values.get("start") == AUTO
    for (scene, label), sample in product(_labels(entry.scenes).items(), range(1, entry.samples + 1)):
        words = [name, *[label] * (len(entry.scenes) > 1), *[str(sample)] * (entry.samples > 1)]
        fixed = {"name": "-".join(words), "scene": scene, "optional": optional} | entry.files
        scenario = entry.draft.draw((seed, name, label, sample), **fixed)
        in_world = any(getattr(edit, "relative_to", None) == "world" for edit in scenario.edits)
        if in_world and entry.replaced and scene not in entry.replaced:
            nodes.fail(entry.draft.node, "this has a path in its own scene's world coordinates; leave out --scenes.")
        yield scenario


def _labels(scenes: list[str]) -> dict[str, str]:
    """A short name for each scene: its file's or folder's, with as much more as tells it from the others."""
    labels = {scene: Path(scene).name.removesuffix(".tfrecord") for scene in scenes}
    for prefix in (lambda scene: Path(scene).parent.name, lambda scene: digest(scene)[:6]):
        labels = {scene: re.sub(f"[{NOT_IN_NAMES}]", "-", label) for scene, label in labels.items()}
        counts = Counter(map(file_key, labels.values()))
        labels = {s: label if counts[file_key(label)] == 1 else f"{prefix(s)}-{label}" for s, label in labels.items()}
    return labels
