"""From a request to edits: who plays each role, sampling with rejection, and the accepted outcome as keyframes."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from reindrive.config.errors import UserError
from reindrive.config.seeds import seeded
from reindrive.scene.edits import Add, Edit, Keyframe, KeyframedPath, Remove
from reindrive.scene.newcomers import BUNDLED, Placement, newcomer
from reindrive.scene.selection import EGO
from reindrive.traffic.giving_way import Room, Traffic
from reindrive.traffic.model import TrafficModel
from reindrive.traffic.outcome import Outcome
from reindrive.traffic.reading import Reading
from reindrive.traffic.request import SIZES_M, SUPPORTED, Request
from reindrive.traffic.site import Site
from reindrive.traffic.tracks import STEP_S, TIMES_S, Array

BATCH, MIN_ROUNDS = 32, 8
LIKE_LENGTH_M = 1.2
"""A recorded vehicle lends its shape only if it is within this of the length that the model learned."""
KEYFRAME_STEP, DETOUR_STEP, RUN_ON_S = 2, 6, 100.0


@dataclass(frozen=True, eq=False)
class Casting:
    model: TrafficModel
    reading: Reading
    traffic: Traffic
    additions: list[Add]
    sizes_m: Array

    @staticmethod
    def of(model: TrafficModel, reading: Reading, traffic: Traffic) -> "Casting":
        site = traffic.site
        additions, sizes, taken = [], [], {actor.id.lower() for actor in site.scene.actors}
        for role in reading.request.roles:
            name = next(own for n in range(1, len(taken) + 2) if (own := f"{role.category}-{n}") not in taken)
            taken.add(name)
            facing = 180 * (role.manoeuvre in ("oncoming", "wrong_way", "turn_across"))
            placement = Placement(category=role.category, heading_deg=facing)
            actor = newcomer(site.scene, site.start, name, placement)
            if abs(float(actor.size_m[0]) - SIZES_M[role.category][0]) > LIKE_LENGTH_M:
                actor = newcomer(site.scene, site.start, name, placement, BUNDLED)
            additions.append(Add(actor=name, category=role.category, like=actor.original or BUNDLED))
            sizes.append(actor.size_m[:2].tolist())
        return Casting(model, reading, traffic, additions, np.array(sizes))

    @property
    def request(self) -> Request:
        return self.reading.request

    @property
    def site(self) -> Site:
        return self.traffic.site

    def sample(self, numbers: range, seed: int, temperature: float = 1.0) -> list[Outcome]:
        """Before rejection."""
        generators, around = [seeded(seed, "traffic", number) for number in numbers], self.site.around
        states = self.model.sample(self.request, self.reading.tokens, around, generators, temperature)
        return [Outcome.of(own, self.request.roles, self.sizes_m, around) for own in states]

    def accepted(
        self, count: int, seed: int, temperature: float = 1.0
    ) -> tuple[list[tuple[Outcome, Room]], Counter[str]]:
        """`count` outcomes without a fault, and the faults of the others. They disturb recorded traffic least."""
        kept: list[Outcome] = []
        faults: Counter[str] = Counter()
        for first in range(0, BATCH * max(MIN_ROUNDS, count), BATCH):
            for outcome in self.sample(range(first, first + BATCH), seed, temperature):
                if fault := self.site.fault(outcome):
                    faults[fault] += 1
                else:
                    kept.append(outcome.after_impact())
            if len(kept) >= 2 * count:
                break
        if len(kept) < count:
            asked = "; ".join(map(str, self.request.roles))
            reasons = ", ".join(f"{fault} ({times})" for fault, times in faults.most_common())
            raise UserError(
                f"{len(kept)} of {len(kept) + faults.total()} samples give [{asked}] in this scene, and {count} must. "
                f"Rejected for: {reasons}. Try another --start, --scene or --temperature. {SUPPORTED}"
            )
        placed = [(outcome, self.traffic.make_room(outcome)) for outcome in kept]
        return sorted(placed, key=lambda pair: pair[1].cost)[:count], faults

    def edits(self, outcome: Outcome, room: Room) -> list[Edit]:
        edits: list[Edit] = []
        for addition, poses in zip(self.additions, self.site.actor_poses(outcome), strict=True):
            edits += [addition, _path(addition.actor, poses)]
        if not np.array_equal(outcome.ego_m, self.site.around.ego_m):
            edits.append(_path(EGO, self.site.ego_poses(outcome.ego_m)))
        edits += [_path(name, detour.poses, DETOUR_STEP) for name, detour in room.moved.items()]
        return edits + [Remove(actor=name) for name in room.removed]


def _path(actor: str, poses: Array, step: int = KEYFRAME_STEP) -> KeyframedPath:
    """The last keyframe runs straight on, for a clip that outlasts the scenario."""
    later = poses[-1] + (poses[-1] - poses[-2]) * [1, 1, 0] * RUN_ON_S / STEP_S
    rows = np.r_[np.c_[TIMES_S, poses][::step], [np.r_[TIMES_S[-1] + RUN_ON_S, later]]]
    rows[:, 3] = np.degrees(rows[:, 3])
    keyframes = (Keyframe(time_s=t, forward_m=x, left_m=y, yaw_deg=yaw) for t, x, y, yaw in rows.round(3).tolist())
    return KeyframedPath(actor=actor, relative_to="world", keyframes=tuple(keyframes))
