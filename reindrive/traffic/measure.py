"""`python -m reindrive.traffic.measure`: the figures of docs/text-to-scenario.md."""

import sys
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import torch
import yaml
from scipy.spatial.distance import jensenshannon

from reindrive.config.command import run_command, several
from reindrive.config.console import progress
from reindrive.config.errors import UserError
from reindrive.logs import expand_sources, open_scene
from reindrive.traffic.casting import Casting
from reindrive.traffic.giving_way import Room, Traffic
from reindrive.traffic.limits import Sentence
from reindrive.traffic.manoeuvres import perform
from reindrive.traffic.model import TrafficModel
from reindrive.traffic.observed import shows
from reindrive.traffic.outcome import Outcome
from reindrive.traffic.reading import Reading
from reindrive.traffic.request import Role
from reindrive.traffic.site import Site
from reindrive.traffic.tracks import STEPS, Array, headings, rate
from reindrive.traffic.words import TextEncoder

BINS = {
    "speed": np.linspace(0, 30, 31),
    "nearest_distance": np.linspace(0, 60, 31),
    "lateral_offset": np.linspace(-12.25, 12.25, 50),
    "heading": np.linspace(0, np.pi, 37),
}


@dataclass(frozen=True, kw_only=True)
class MeasureConfig:
    """Measure a traffic model on wording and scenes that it was not trained on."""

    model: str = "nano"
    """nano, or a folder written by `reindrive traffic`."""
    scenes: tuple[str, ...] = several("Each sentence is tried on each of these.", ("synthetic:100-103",))
    sentences: str = str(Path(__file__).with_name("held_out.yaml"))
    """A file of the same form as the bundled one."""
    samples: int = 32
    """Of each sentence on each scene, before rejection."""
    temperature: float = 1.0
    """Scales the starting noise."""


def measure(config: MeasureConfig) -> dict[str, Any]:
    """Shares are of samples before rejection, unless their name says otherwise. A refused sentence counts as wrong."""
    model, sentences = TrafficModel.load(config.model), yaml.safe_load(Path(config.sentences).read_bytes())
    asked = {text: Role(*labels) for text, *labels in sentences["supported"]}
    encoder, readings = TextEncoder(model.sizes.encoder, torch.device("cpu")), {}
    for text in (*asked, *sentences["refused"], *sentences["beyond"]):
        with suppress(UserError):
            readings[text] = Reading.of(Sentence.of(text), model, encoder)
    requests = {text: reading.request for text, reading in readings.items()}
    tally = _Tally(list(asked.values()), config)
    for source in progress(expand_sources(config.scenes), "Scenes"):
        traffic = Traffic(Site(open_scene(source), 0))
        for text, role in asked.items():
            tally.add(role, Casting.of(model, readings[text], traffic) if text in readings else None)
    misread = [text for text, role in asked.items() if text not in requests or not shows(role, requests[text].roles[0])]
    return {
        **{name: round(float(np.mean(values)), 4) for name, values in tally.shares.items()},
        "divergence": {name: _divergence(tally.sampled, tally.scripted, name) for name in BINS},
        "sentences": len(asked),
        "misread": {text: str(requests[text].roles[0]) if text in requests else "refused" for text in misread},
        "to_refuse": len(sentences["refused"]),
        "not_refused": [text for text in sentences["refused"] if text in requests],
        "beyond": len(sentences["beyond"]),
        "beyond_not_refused": [text for text in sentences["beyond"] if text in requests],
        "median_offset_m": float(np.median(tally.offsets_m or [0])),
    }


class _Tally:
    def __init__(self, everything_asked: list[Role], config: MeasureConfig) -> None:
        self.everything_asked, self.temperature, self.rng = everything_asked, config.temperature, Random(0)
        self.samples = max(config.samples, 2)
        self.shares: dict[str, list[float]] = defaultdict(list)
        self.offsets_m: list[float] = []
        self.sampled: list[dict[str, Array]] = []
        self.scripted: list[dict[str, Array]] = []

    def add(self, role: Role, casting: Casting | None) -> None:
        outcomes = casting.sample(range(self.samples), 0, self.temperature) if casting else []
        seen = [outcome.seen()[0] for outcome in outcomes] or [None] * self.samples
        self.shares["as_asked"] += [shows(role, own) for own in seen]
        self.shares["as_asked_when_shuffled"] += [shows(self.rng.choice(self.everything_asked), own) for own in seen]
        self.shares["chance"] += [shows(other, role) for other in self.everything_asked]
        written = None
        if casting:
            self._add_samples(casting, outcomes)
            with suppress(UserError):
                ((written, room),), _ = casting.accepted(1, 0, self.temperature)
                self._add_room("written_", room)
                self.offsets_m += [abs(detour.offset_m) for detour in room.moved.values() if detour.offset_m]
                if all(own.crash == "no" for own in written.roles):
                    self.shares["written_feasible"].append(casting.site.infeasible(written) is None)
        self.shares["written"].append(written is not None)
        self.shares["written_as_asked"].append(written is not None and shows(role, written.seen()[0]))

    def _add_room(self, prefix: str, room: Room) -> None:
        self.shares[f"{prefix}meets_recorded_actor"].append(bool(room.moved or room.removed))
        self.shares[f"{prefix}moves_a_start"].append(any(detour.offset_m for detour in room.moved.values()))
        self.shares[f"{prefix}removes_an_actor"].append(bool(room.removed))

    def _add_samples(self, casting: Casting, outcomes: list[Outcome]) -> None:
        site, roles = casting.site, casting.request.roles
        self.shares["feasible"] += [site.infeasible(outcome) is None for outcome in outcomes]
        self.shares["unrequested_collision"] += map(site.collides, outcomes)
        for outcome in outcomes:
            self._add_room("", casting.traffic.make_room(outcome))
        places = combinations((outcome.poses[0, :, :2] for outcome in outcomes), 2)
        self.shares["diversity_m"] += [float(np.linalg.norm(one - other, axis=1).mean()) for one, other in places]
        for outcome in outcomes[:8]:
            if performed := perform(roles, site.around, self.rng):
                self.sampled.append(_statistics(outcome.ego_m, outcome.poses[0, :, :2], site))
                self.scripted.append(_statistics(performed[0], performed[1][0], site))


def _statistics(ego_m: Array, track: Array, site: Site) -> dict[str, Array]:
    others = np.r_[[np.c_[ego_m, np.zeros(STEPS)]], site.around.traffic[..., :2]]
    return {
        "speed": np.linalg.norm(rate(track), axis=1),
        "nearest_distance": np.nanmin(np.linalg.norm(others - track, axis=-1), axis=0),
        "lateral_offset": track[:, 1],
        "heading": np.arccos(np.cos(headings(track))),
    }


def _divergence(sampled: list[dict[str, Array]], scripted: list[dict[str, Array]], name: str) -> float:
    """Jensen-Shannon, in nats."""
    counts = (np.histogram([own[name] for own in group], BINS[name])[0] for group in (sampled, scripted))
    return round(float(jensenshannon(*counts) ** 2), 4)


if __name__ == "__main__":
    sys.exit(run_command("traffic.measure", measure, show=lambda result: print(yaml.safe_dump(result, width=200))))
