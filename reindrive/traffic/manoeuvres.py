"""Scripted manoeuvres on synthetic streets, from which the bundled model learns. Nothing here runs when it samples."""

from dataclasses import dataclass
from random import Random

import numpy as np

from reindrive.logs.synthetic.street import Street
from reindrive.traffic.request import SIZES_M, Role
from reindrive.traffic.surroundings import EGO_SIZE_M, MAX_CLEAR_M, Surroundings
from reindrive.traffic.tracks import STEP_S, STEPS, TIMES_S, Array, headings, overlaps, rate, travelled

MARGIN_M = np.array([6.0, 0.7])
"""Added to a box's length and width where no collision is asked for."""
TRIES, CANDIDATES = 14, 2
YIELDS = np.array([(0, 1), *((braking, floor) for braking in (1.5, 3, 4.5, 6) for floor in (0.7, 0.4, 0))])
"""How the ego may give way: a deceleration, down to a share of its speed."""


def surroundings_on(street: Street, rng: Random) -> Surroundings:
    """A street at another pace, width and density, since real drives differ from it in all three."""
    own = float(street.world_from_ego[-1, 0, 3]) / TIMES_S[-1]
    speed = rng.choices([own, 0, rng.uniform(0, 14), rng.uniform(8, 24)], [4, 1, 4, 1.5])[0]
    ego_m = travelled(np.maximum(speed + rng.choice([0, rng.gauss(0, 0.7)]) * TIMES_S, 0))
    share = rng.choice([1, 1, 0.6, 0.3, 0])
    actors = [actor for actor in street.actors if rng.random() < share]
    traffic = np.zeros((len(actors), STEPS, 3))
    for track, actor in zip(traffic, actors, strict=True):
        track[:, :2], track[:, 2] = actor.world_from_box.numpy()[:, :2, 3], actor.course_rad.numpy()
        if actor.is_vehicle and track[-1, 0] > track[0, 0] + 1:
            track[:, 0] += np.maximum.accumulate(ego_m - own * TIMES_S) if speed > own else 0
    edges = street.kerb_m + np.array([1, -1]) * street.centre_y
    clear = edges + rng.uniform(3, 5)
    if rng.random() < 0.4:
        edges = np.array([rng.uniform(3.8, 12), rng.uniform(3.8, 9)])
        clear = edges + np.array([rng.uniform(0, 8), rng.uniform(0, 8)])
    sizes = np.array([actor.size_m[:2].tolist() for actor in actors]).reshape(-1, 2)
    lane_m = street.lane_m + rng.choice([0, rng.uniform(0, 0.4)])
    return Surroundings(ego_m, lane_m, edges, clear.clip(max=MAX_CLEAR_M), traffic, sizes)


def perform(roles: tuple[Role, ...], around: Surroundings, rng: Random) -> tuple[Array, list[Array]] | None:
    """The ego's progress and each actor's track [T, 2]: of a few draws, the one that meets least recorded traffic."""
    speed = rate(around.ego_m)
    egos = travelled(np.maximum(speed - YIELDS[:, :1] * np.maximum(TIMES_S - 0.4, 0), YIELDS[:, 1:] * speed))
    egos = egos[np.argsort(-egos.sum(1), kind="stable")]
    ego_poses = np.stack([egos, 0 * egos, 0 * egos], axis=-1)
    sizes, found = [np.array(SIZES_M[role.category]) for role in roles], []
    for _ in range(TRIES):
        tracks = [_Script(role, around, rng).track() for role in roles]
        poses = [np.c_[track, headings(track)] for track in tracks]
        fits = np.ones(len(egos), bool)
        for role, pose, size in zip(roles, poses, sizes, strict=True):
            if role.crash == "yes":
                met = overlaps(ego_poses, EGO_SIZE_M - [1.5, 0.6], pose, size)
                fits &= met[:, :42].any(1) & ~met[:, :12].any(1)
            else:
                fits &= ~overlaps(ego_poses, EGO_SIZE_M + MARGIN_M, pose, size).any(1)
        if not fits.any() or (roles[1:] and overlaps(poses[0], sizes[0] + MARGIN_M, poses[1], sizes[1]).any()):
            continue
        hit = [overlaps(p, s, around.traffic, around.sizes_m[:, None]) for p, s in zip(poses, sizes, strict=True)]
        found.append((int(np.any(hit, axis=(0, 2)).sum()), egos[fits.argmax()], tracks))
        if len(found) == CANDIDATES or not found[-1][0]:
            break
    return min(found, key=lambda candidate: candidate[0])[1:] if found else None


def _ease(share: Array) -> Array:
    return (1 - np.cos(np.pi * np.clip(share, 0, 1))) / 2


@dataclass
class _Script:
    """Steering is a function of distance, so an actor that stops also stops turning."""

    role: Role
    around: Surroundings
    rng: Random

    def __post_init__(self) -> None:
        role, around, self.draw = self.role, self.around, self.rng.uniform
        usual = {"oncoming": 1, "wrong_way": 1, "overtake": 1, "pull_out": -1, "pull_over": -1}.get(role.manoeuvre)
        self.sign = {"left": 1, "right": -1}.get(role.side) or usual or self.rng.choice([1, -1])
        self.length, width = SIZES_M[role.category]
        self.edge, self.clear = (float(pair[int(self.sign < 0)]) for pair in (around.edges_m, around.clear_m))
        self.beside = self.sign * (min(around.lane_m, self.edge - 0.9) + self.draw(-0.1, 0.15))
        self.kerbside = self.sign * min(self.edge - 0.3 - width / 2 + 0.1 * width, 4.6)
        self.ego_mps, self.centre = float(around.ego_m[10]), self.draw(-0.2, 0.2)
        self.haste = {"plain": 1.0, "sharp": 1.3, "gentle": 0.75}[role.manner] * self.draw(0.9, 1.1)
        self.vehicle = role.category not in ("pedestrian", "cyclist")
        low, high = {"any": (4, 11), "near": (3.5, 5), "far": (17, 26)}[role.gap]
        self.ahead = 2.3 + self.length / 2 + self.draw(low, high)
        self.usual_mps = {"pedestrian": 1.5 * self.haste**2, "cyclist": self.draw(4.5, 6.5)}.get(
            role.category, max(self.ego_mps + self.draw(-0.5, 1.5), self.draw(5.5, 7))
        )

    def track(self) -> Array:
        along, left = getattr(self, self.role.manoeuvre)()
        return np.stack(np.broadcast_arrays(along, left, TIMES_S)[:2], axis=1)

    def _run(self, speed: float, change_s: float) -> Array:
        """Distance over time, with the change of pace from `change_s`."""
        since, pace = np.maximum(TIMES_S - change_s, 0), self.role.pace
        if pace == "accelerate":
            return travelled(speed + since * self.haste * (2.2 if self.vehicle else 1))
        braking = {"steady": 0, "slow": max(1.6, speed / 6), "brake": min(4.8 * self.haste, 2.5 * speed)}[pace]
        return travelled(np.maximum(speed - braking * since, 0.45 * speed * (pace == "slow")))

    def _room(self, run: Array) -> float:
        """A start from which the ego can still stay behind, or, for a collision, from which it arrives in time."""
        if self.role.crash == "yes":
            step = self.rng.randint(22, 34)
            return float(self.around.ego_m[step] - run[step]) + 1.5 + self.length / 2
        braked = travelled(np.maximum(self.ego_mps - 4 * np.maximum(TIMES_S - 0.4, 0), 0))
        return self.ahead + float((braked - run).max())

    def _over(self, run: Array, speed: float) -> Array:
        """From 0 to 1, over a lane change's length."""
        length = max(speed * max(2.3 / self.haste, 1.9), 11 if self.vehicle else 8.5)
        return _ease((run - speed * self.draw(0.15, 0.5)) / length)

    def _arc(self, run: Array, straight_m: float, radius_m: float, angle: float) -> tuple[Array, Array]:
        heading = np.clip((run - straight_m) / radius_m, 0, angle)
        return travelled(rate(run) * np.cos(heading)), travelled(rate(run) * np.sin(heading))

    def cut_in(self) -> tuple[Array, Array]:
        speed = self.usual_mps * (0.7 if self.role.crash == "yes" and self.ego_mps > 7 else 1)
        run = self._run(speed, self.draw(2.1, 2.5))
        return self._room(run) + run, self.beside + (self.centre - self.beside) * self._over(run, speed)

    def lane_change(self) -> tuple[Array, Array]:
        along, left = self.cut_in()
        return along, self.beside + self.centre - left

    def drive(self) -> tuple[Array, float]:
        speed = max(self.ego_mps + self.draw(-0.5, 0.8), self.draw(4, 6)) if self.vehicle else self.usual_mps
        run = self._run(speed, self.draw(0.7, 1.6))
        aside = self.beside if self.vehicle else self.kerbside
        walking = self.role.category == "pedestrian"
        return self._room(run) + run, self.centre if self.role.side == "any" and not walking else aside

    def overtake(self) -> tuple[Array, float]:
        run = self._run(self.ego_mps + self.draw(4.5, 6.5) * max(self.haste, 0.9), self.draw(3, 3.4))
        return run - self.draw(2.5, 6), self.beside

    def oncoming(self) -> tuple[Array, float]:
        run, step = self._run(self.draw(6, 10) if self.vehicle else 5, self.draw(1.5, 2.5)), self.rng.randint(32, 44)
        return self.around.ego_m[step] + run[step] - run + self.ahead - 10, self.beside

    def wrong_way(self) -> tuple[Array, Array]:
        speed = self.draw(5, 7)
        run = travelled(np.maximum(speed - 3 * np.maximum(TIMES_S - 3, 0) * (self.role.crash == "no"), 0))
        return self._room(-run) - run, self.beside + (self.centre - self.beside) * self._over(run, speed)

    def cross(self) -> tuple[float, Array]:
        speed = max(self.usual_mps, 1.25) if self.role.category == "pedestrian" else self.draw(2.8, 3.6) * self.haste
        reach_s = self.draw(2, 2.6)
        start = min(speed * reach_s, max(self.clear - self.length / 2 - 0.4, 3))
        far = float(self.around.clear_m[int(self.sign > 0)]) - self.length / 2 - 0.4
        speed = min(speed, (start + max(far, 3)) / TIMES_S[-1])
        run = self._run(speed, start / speed - (0.3 if self.role.pace == "brake" else 0))
        step = min(round(start / speed / STEP_S), STEPS - 1)
        along = self.around.ego_m[step] + 1.5 if self.role.crash == "yes" else self._room(0 * run) - self.length / 4
        return along, self.sign * (start - run)

    def turn(self) -> tuple[Array, Array]:
        radius = self.draw(5.5, 6.5) if self.vehicle else 4.5
        run = travelled(3.8 + np.maximum(min(self.ego_mps, 10) - 3.8, 0) * np.maximum(1 - TIMES_S / 2, 0))
        beyond = np.clip(self.clear - radius - self.length / 2 - 0.5, -1.5, 2.5)
        along, left = self._arc(run, run[-1] - radius * np.pi / 2 - beyond, radius, np.pi / 2)
        return self._room(along) + along, self.centre + self.sign * left

    def turn_across(self) -> tuple[Array, Array]:
        run, radius = self.draw(3.8, 4.4) * TIMES_S, self.draw(5.5, 6.5)
        beyond = np.clip(self.around.clear_m[1] + self.around.lane_m - radius - self.length / 2 - 0.5, 0, 3)
        along, left = self._arc(run, run[-1] - radius * np.pi / 2 - beyond, radius, np.pi / 2)
        return self._room(-along) - along, self.around.lane_m - left

    def u_turn(self) -> tuple[Array, Array]:
        radius = self.draw(4.3, 4.7)
        along, left = self._arc(self.draw(3.3, 3.7) * TIMES_S, self.draw(0.5, 1.5), radius, np.pi)
        return self._room(along) + along, left - 1.2

    def pull_out(self) -> tuple[Array, Array]:
        run = travelled(np.minimum(np.maximum(TIMES_S - self.draw(0.2, 0.5), 0) * 2.4 * max(self.haste, 0.9), 6))
        return self._room(run) + run, self.kerbside + (self.centre - self.kerbside) * _ease((run - 0.5) / 13)

    def pull_over(self) -> tuple[Array, Array]:
        speed = min(max(self.usual_mps, 6.5), 14)
        run = travelled(speed * np.clip((self.draw(4, 4.4) - TIMES_S) / 3, 0, 1))
        return self._room(run) + run, self.centre + (self.kerbside - self.centre) * _ease(run / (0.85 * run[-1]))

    def stand(self) -> tuple[float, float]:
        return self._room(0 * TIMES_S), self.centre if self.role.side == "any" else self.kerbside

    def reverse(self) -> tuple[Array, float]:
        run = -travelled(np.minimum(TIMES_S * 1.5, self.draw(1.6, 2.4) * self.haste))
        return self._room(run) + run, self.centre

    def weave(self) -> tuple[Array, Array]:
        run = self._run(self.usual_mps, self.draw(2.8, 3.2))
        wave = np.sin(2 * np.pi * run / max(self.usual_mps * 3.1, 17))
        return self._room(run) + run, self.sign * self.draw(0.75, 1.05) * wave
