"""`reindrive scenario`."""

import re
import textwrap
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from reindrive.authoring.files import require_replaceable, write_scenarios
from reindrive.authoring.own_files import require_own
from reindrive.authoring.picture import draw, trajectory
from reindrive.authoring.real_time import Played
from reindrive.config.command import positional
from reindrive.config.console import say
from reindrive.config.errors import UserError, require_at_least
from reindrive.logs import expand_sources, open_scene
from reindrive.scene import Clip
from reindrive.scene.edits import TimeLapse
from reindrive.scene.scenarios import NOT_IN_NAMES, Scenario
from reindrive.traffic.casting import Casting
from reindrive.traffic.giving_way import Room, Traffic
from reindrive.traffic.limits import Sentence
from reindrive.traffic.model import TrafficModel
from reindrive.traffic.reading import Reading
from reindrive.traffic.request import SUPPORTED
from reindrive.traffic.site import Site
from reindrive.traffic.tracks import HORIZON_S
from reindrive.traffic.words import TextEncoder

MAX_COUNT, MAX_CHARACTERS, MAX_TEMPERATURE = 100, 400, 2.0


@dataclass(frozen=True, kw_only=True)
class SentenceConfig:
    """Write a scenario file from a sentence, and beside it a picture of the result from above."""

    text: str = positional('What happens, as in "a truck cuts in from the left and brakes hard, in the rain".')
    scene: str
    """A stored scene, a raw log or synthetic:SEED."""
    output: str
    """The scenario file. The picture is its name with .png."""
    start: int = 0
    """The scene's frame at which the scenario begins."""
    count: int = 1
    """How many different scenarios the file holds."""
    temperature: float = 1.0
    """Scales the starting noise: lower is more typical, and higher more varied."""
    seed: int = 0
    """Decides the noise."""
    time_lapse: bool = True
    """A clip under 4.8 s, such as the default 0.8 s, skips frames to show it all. With false it shows the beginning."""
    model: str = "nano"
    """nano, or a folder written by `reindrive traffic`."""
    overwrite: bool = False
    """Replace a file that this command did not write, or that has been changed since."""

    def __post_init__(self) -> None:
        require_at_least(1, count=self.count)
        require_at_least(0, start=self.start, temperature=self.temperature)
        if self.count > MAX_COUNT or self.temperature > MAX_TEMPERATURE:
            raise UserError(f"use a count of {MAX_COUNT} and a temperature of {MAX_TEMPERATURE:g} at most.")
        if self.count > 1 and not self.temperature:
            raise UserError("at temperature 0 every sample is the same; raise it, or leave out --count.")
        if not self.text.strip():
            raise UserError(f"the sentence is empty. {SUPPORTED}")
        if re.search("[\\ud800-\\udfff]", self.text):
            raise UserError("the sentence holds bytes that are not UTF-8; type it again, or convert its file.")
        if len(self.text) > MAX_CHARACTERS:
            raise UserError(f"the sentence has {len(self.text)} characters; use {MAX_CHARACTERS} at most.")


def scenario(config: SentenceConfig) -> dict[str, Any]:
    """Return the `file`, its `picture`, the `prompt`, the roles `understood`, the words `left_out`, the numbers
    `rejected` by reason, and `scenarios`, each with `name`, `agents`, `ego` and the ids `moved` and `removed`. The
    first one's also stand at the top."""
    path, text = Path(config.output).expanduser(), " ".join(config.text.split())
    require_replaceable(path, config.overwrite)
    require_own(picture := path.with_suffix(".png"), config.overwrite)
    sentence, (source, *others) = Sentence.of(text), expand_sources(config.scene)
    if others:
        raise UserError(f"{config.scene} holds {len(others) + 1} scenes; give one of them, such as {source}.")
    casting = _cast(sentence, Site(scene := open_scene(source), config.start), config.model)
    request, (accepted, faults) = casting.request, casting.accepted(config.count, config.seed, config.temperature)
    stem = re.sub(f"[{NOT_IN_NAMES}]", "-", path.stem).lstrip(".")[:40] or "scenario"
    scenarios, results, panels = [], [], []
    for number, (outcome, room) in enumerate(accepted, 1):
        name, edits = f"{stem}-{number}" if config.count > 1 else stem, casting.edits(outcome, room)
        settings: dict[str, Any] = {"name": name, "scene": source, "start": config.start, "prompt": request.prompt}
        whole = Scenario(**settings, edits=(*edits, TimeLapse(duration_s=HORIZON_S)))
        scenarios.append(whole if config.time_lapse else Scenario(**settings, edits=tuple(edits)))
        played = Played.of(scene, whole, Clip(frames=1))
        results.append({"name": name, **_result(played, [addition.actor for addition in casting.additions], room)})
        panels.append((f"{name}: {textwrap.shorten(text, 90, placeholder=' ...')}", played))
    write_scenarios(path, scenarios, text)
    draw(picture, panels)
    for key, label in (("moved", "make room"), ("removed", "find no room are removed")):
        if names := dict.fromkeys(name for result in results for name in result[key]):
            say(f"Recorded actors that {label}: {', '.join(names)}")
    say(f"Wrote {path} and {picture}")
    if config.time_lapse:
        seconds = results[0]["ego"][-1][0]
        say(f"It lasts {seconds:.1f} s. A shorter clip shows it sped up; --clip.frames 49 shows it in real time.")
    about = {"file": str(path), "picture": str(picture), "prompt": request.prompt, "rejected": dict(faults)}
    understood = [{key: value for key, value in asdict(role).items() if key != "gap"} for role in request.roles]
    return {**results[0], **about, "understood": understood, "left_out": sentence.left_out, "scenarios": results}


def _cast(sentence: Sentence, site: Site, model_name: str) -> Casting:
    model = TrafficModel.load(model_name)
    reading = Reading.of(sentence, model, TextEncoder(model.sizes.encoder, torch.device("cpu")))
    say(f"Read as [{'; '.join(map(str, reading.request.roles))}], with the prompt: {reading.request.prompt}")
    if sentence.left_out:
        say(f"Looks and backdrop come from the scene, and not from: {', '.join(sentence.left_out)}")
    return Casting.of(model, reading, Traffic(site))


def _result(played: Played, names: list[str], room: Room) -> dict[str, Any]:
    """Read off the edited scene, so it is what will be rendered."""
    actors = {actor.id: actor for actor in played.edited.actors}
    agents = [
        {
            "id": name,
            "category": actors[name].category,
            "size_m": [round(side, 3) for side in actors[name].size_m.tolist()],
            "trajectory": trajectory(played, actors[name].world_from_box).tolist(),
        }
        for name in names
    ]
    ego = trajectory(played, played.edited.world_from_ego).tolist()
    return {"agents": agents, "ego": ego, "moved": list(room.moved), "removed": room.removed}
