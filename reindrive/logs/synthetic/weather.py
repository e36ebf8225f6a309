"""Dusk, night, rain, snow and fog. They change what the cameras see, and leave the shapes and the LiDAR."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reindrive.logs.synthetic.raycast import Array
from reindrive.logs.synthetic.shapes import GLASS, rgb
from reindrive.logs.synthetic.street import Street

DAYLIGHT = {"day": rgb(1, 1, 1), "dusk": rgb(0.72, 0.52, 0.46), "night": rgb(0.11, 0.13, 0.21)}
SKIES = {"dusk": (rgb(0.98, 0.58, 0.32), rgb(0.3, 0.28, 0.5)), "night": (rgb(0.07, 0.08, 0.15), rgb(0.01, 0.02, 0.06))}
"""The horizon and the zenith, without cloud."""
CLOUD = {"rain": rgb(0.5, 0.53, 0.57), "snow": rgb(0.83, 0.85, 0.9), "fog": rgb(0.74, 0.75, 0.75)}
AMBIENT = {"clear": 0.62, "rain": 0.58, "snow": 0.86, "fog": 0.75}
SIGHT_M = {"clear": 300, "rain": 110, "snow": 120, "fog": 20}
SNOW, LAMPLIGHT = rgb(1.06, 1.08, 1.14), rgb(1, 0.8, 0.5)
LAMP_SPACING_M = 18.0
FAR_M = 1000.0


@dataclass(frozen=True, eq=False)
class Surfaces:
    """What R rays meet, as `raycast` lays it out."""

    origin: Array
    directions: Array
    distance: Array
    normal: Array
    colour: Array
    sunlight: Array
    ground: NDArray[np.intp]
    """The rays that end on the ground."""


def weathered(street: Street, seen: Surfaces, frame: int) -> Array:
    """The colour [3, R] of each ray in the street's time of day and weather."""
    time, weather = street.variant.time, street.variant.weather
    points = seen.origin + seen.directions * np.minimum(seen.distance, FAR_M)
    sky, colour = _sky(street, seen.directions), seen.colour
    if weather == "snow":
        colour = colour + (SNOW - colour) * _snow_cover(street, seen, points)
    direct = seen.sunlight * 0.5 if weather == "clear" and time != "night" else 0.1 * seen.normal[2]
    light = DAYLIGHT[time] * (AMBIENT[weather] + direct)
    if time == "night":
        light = light + LAMPLIGHT * _lamplight(street, seen, points)
    image = colour * light
    if weather == "rain":  # wet ground is dark, and mirrors the sky at a low angle
        mirrored = 0.55 * (1 + seen.directions[2, seen.ground]) ** 8
        image[:, seen.ground] = 0.6 * image[:, seen.ground] * (1 - mirrored) + sky[:, seen.ground] * mirrored
    if time == "night":
        image = _glowing(image, seen, points)
    haze = 1 - np.exp(-seen.distance / SIGHT_M[weather])
    image = image * (1 - haze) + sky * haze
    return image + (DAYLIGHT[time].max() ** 0.5 - image) * _falling(weather, seen.directions, frame)


def _sky(street: Street, directions: Array) -> Array:
    time, weather = street.variant.time, street.variant.weather
    height = np.clip(directions[2] * 2.5, 0, 1)
    if weather != "clear":
        return CLOUD[weather] * DAYLIGHT[time] * (1 - 0.12 * height)
    horizon, zenith = SKIES[time]
    return horizon + (zenith - horizon) * height


def _snow_cover(street: Street, seen: Surfaces, points: Array) -> Array:
    """Whatever faces up is white, but for the slush in each lane."""
    cover = np.clip(seen.normal[2] * 2.2 - 0.5, 0, 0.95)
    out = np.abs(points[1, seen.ground] - street.centre_y) / street.lane_m
    cover[seen.ground] = np.where(out < 2, 0.62 + 0.16 * np.cos(2 * np.pi * out), 0.95)
    return cover


def _lamplight(street: Street, seen: Surfaces, points: Array) -> Array:
    """Pools along both kerbs, and the ego's own headlamps."""
    along = (points[0] + LAMP_SPACING_M / 2 * (points[1] > street.centre_y)) % LAMP_SPACING_M - LAMP_SPACING_M / 2
    across = np.abs(points[1] - street.centre_y) - street.kerb_m
    pools = 0.5 * np.exp(-(along**2 + across**2 + points[2] ** 2) / 30)
    beam = np.clip(seen.directions[0] * 8 - 7, 0, 1) * np.exp(-seen.distance / 16 - points[2].clip(0) / 2)
    return pools + 0.9 * beam


def _glowing(image: Array, seen: Surfaces, points: Array) -> Array:
    """Vehicles' lamps, which are painted brighter than white, and some windows, which are a lighter `GLASS`."""
    tint = seen.colour / GLASS
    window = (np.abs(tint[0] - tint[2]) < 1e-3) & (tint[0] > 1.25)
    lit = window & (np.sin(points[0] * 0.45) * np.cos(points[2] * 0.5) > 0.2)
    return np.where(seen.colour[0] > 1.2, seen.colour, np.where(lit, LAMPLIGHT * 0.3 * tint[0], image))


def _falling(weather: str, directions: Array, frame: int) -> Array | float:
    """The opacity of flakes and streaks. They are fixed to directions, so neighbouring cameras agree on them."""
    if weather not in ("rain", "snow"):
        return 0.0
    rows, share, opacity = (12, 0.025, 0.16) if weather == "rain" else (90, 0.008, 0.7)
    cells = np.random.default_rng(frame).random((2 * rows + 1, 600), np.float32) < share
    column = (np.arctan2(directions[1], directions[0]) * (300 / np.pi) + 300).astype(np.intp) % 600
    return cells[((directions[2] + 1) * rows).astype(np.intp), column] * np.float32(opacity)
