"""Training examples: a caption, the surroundings, and the states that answer it."""

from dataclasses import dataclass
from random import Random

import numpy as np

from reindrive.config.console import progress
from reindrive.config.seeds import seed_for
from reindrive.logs.synthetic.street import Street
from reindrive.traffic.manoeuvres import perform, surroundings_on
from reindrive.traffic.network import AGENTS
from reindrive.traffic.request import Request
from reindrive.traffic.surroundings import Surroundings
from reindrive.traffic.tracks import STATE, Array, state_of

STREETS = range(10_000, 10_120)


@dataclass(frozen=True, eq=False)
class Example:
    request: Request
    states: Array
    road: Array
    traffic: Array
    ego_m: Array

    @staticmethod
    def of(request: Request, around: Surroundings, ego_m: Array, tracks: list[Array]) -> "Example":
        states = np.zeros((AGENTS, STATE))
        states[: 1 + len(tracks)] = [state_of(track) for track in (np.c_[ego_m - around.ego_m, 0 * ego_m], *tracks)]
        return Example(request, states, around.road_features(), around.traffic_features(), around.ego_m)


def synthetic_examples(requests: list[Request], seed: int) -> list[Example]:
    """One for each request, less those that their street does not allow, such as rear-ending from a standstill."""
    streets, examples = [Street(number) for number in STREETS[: len(requests)]], []
    for number, request in enumerate(progress(requests, "Manoeuvres")):
        rng = Random(seed_for(seed, "manoeuvre", number))
        around = surroundings_on(rng.choice(streets), rng)
        if performed := perform(request.roles, around, rng):
            examples.append(Example.of(request, around, *performed))
    return examples
