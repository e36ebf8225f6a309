"""Trajectories in route coordinates (metres along the ego's route and to its left), and the states that are diffused.

A state is a start along the route, a spline of speed along it, and a spline of the offset to its left.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import BSpline

Array = NDArray[np.float64]
STEP_S, STEPS = 0.1, 49
TIMES_S = np.arange(STEPS) * STEP_S
HORIZON_S = round(float(TIMES_S[-1]), 1)
KNOTS, START_M, SPEED_MPS, LEFT_M = 12, 12.0, 4.0, 2.0
"""Coefficients in each spline, and the units that bring a state's three parts near 1."""
STATE = 1 + 2 * KNOTS


def _basis() -> Array:
    knots = np.r_[[0.0] * 3, np.linspace(0, TIMES_S[-1], KNOTS - 2), [TIMES_S[-1]] * 3]
    return BSpline.design_matrix(TIMES_S, knots, 3).toarray()


def travelled(speed: Array) -> Array:
    return cumulative_trapezoid(speed, dx=STEP_S, initial=0)


def rate(values: Array, axis: int = 0) -> Array:
    return np.gradient(values, STEP_S, axis=axis)


BASIS = _basis()
FIT = np.linalg.pinv(BASIS)
_NONE = np.zeros((STEPS, KNOTS))
PLACES = np.stack(
    [
        np.c_[np.full(STEPS, START_M), SPEED_MPS * travelled(BASIS.T).T, _NONE],
        np.c_[np.zeros(STEPS), _NONE, LEFT_M * BASIS],
    ],
    axis=1,
)
"""[T, 2, STATE]: a track is `PLACES @ state`."""


def state_of(track: Array) -> Array:
    """The state nearest to a track [T, 2]."""
    return np.r_[track[0, 0] / START_M, FIT @ rate(track[:, 0]) / SPEED_MPS, FIT @ track[:, 1] / LEFT_M]


def track_of(state: Array) -> Array:
    """The reverse. Motion under 0.3 m/s is rest, or a standing actor would creep."""
    track = PLACES @ state
    steps = np.diff(track, axis=0)
    steps *= np.clip(np.linalg.norm(steps, axis=1, keepdims=True) / STEP_S / 0.3 - 1, 0, 1)
    return np.r_[track[:1], track[0] + steps.cumsum(0)]


def ego_progress(state: Array, recorded: Array) -> Array:
    """The ego's state is how far it falls behind its recording. It never gains on it, and under 1 m is no change."""
    steps = np.diff(recorded)
    slowed = np.clip(steps + np.diff(PLACES[:, 0] @ state), np.minimum(steps, 0), steps)
    return recorded if (steps - slowed).sum() < 1 else recorded[0] + np.r_[0, slowed.cumsum()]


def headings(xy: Array, backwards: bool = False, min_mps: float = 1.0) -> Array:
    """Along the motion, and held while the actor is slower than `min_mps`."""
    velocity = rate(xy) * (-1 if backwards else 1)
    moving = np.flatnonzero(np.linalg.norm(velocity, axis=1) > min_mps)
    if not len(moving):
        return np.zeros(len(xy))
    angles = np.unwrap(np.arctan2(velocity[moving, 1], velocity[moving, 0]))
    return np.interp(np.arange(len(xy)), moving, angles)


def overlaps(first: Array, first_size: Array, second: Array, second_size: Array) -> NDArray[np.bool_]:
    """Whether boxes at poses [..., 3] (x, y, heading) of sizes [..., 2] meet, by their four separating axes."""
    dx, dy, turn = np.moveaxis(second - first, -1, 0)
    cos, sin, apart = np.abs(np.cos(turn)), np.abs(np.sin(turn)), np.False_
    for heading, own, other in ((first[..., 2], first_size, second_size), (second[..., 2], second_size, first_size)):
        c, s = np.cos(heading), np.sin(heading)
        apart = apart | (2 * np.abs(dx * c + dy * s) > own[..., 0] + other[..., 0] * cos + other[..., 1] * sin)
        apart = apart | (2 * np.abs(dy * c - dx * s) > own[..., 1] + other[..., 0] * sin + other[..., 1] * cos)
    return ~apart & np.isfinite(dx)
