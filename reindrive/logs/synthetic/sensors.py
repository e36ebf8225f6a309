"""The cameras and the spinning LiDAR that record a synthetic street."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from torch import Tensor

from reindrive.config.errors import UserError
from reindrive.geometry import Camera, pose, rotation_about
from reindrive.logs.fusion import fuse
from reindrive.logs.synthetic.raycast import Array, Placed, blocked, cast
from reindrive.logs.synthetic.street import FRAMES, TIMES_S, Street
from reindrive.logs.synthetic.variants import Variant
from reindrive.logs.synthetic.weather import Surfaces, weathered
from reindrive.media import fit_image
from reindrive.scene import Scene, Shot
from reindrive.scene.scene import SYNTHETIC

CAMERA_YAWS_DEG = {"front": 0, "front_left": 45, "front_right": -45}
RING_YAWS_DEG = {"front": 0, "front_left": 60, "front_right": -60, "back_left": 120, "back_right": -120, "back": 180}
IMAGE_HEIGHT, IMAGE_WIDTH, FOCAL_PX = 128, 224, 190.0
RING_FOCAL_PX = 136.0
"""79 degrees across, so that neighbours share 19."""
BEAMS, AZIMUTHS, LIDAR_HEIGHT_M, LIDAR_RANGE_M, FRAMES_PER_SWEEP = 56, 448, 2.1, 70, 4
AMBIENT = 0.62


def read_synthetic(name: str, coloured: bool = True) -> Scene:
    """The log `synthetic:SEED`, or a variant such as `synthetic:SEED+ring+night`."""
    street = _street(name)
    bare = _bare_scene(name, street)
    sweeps = ((frame, sweep(street, bare, frame)) for frame in range(0, FRAMES, FRAMES_PER_SWEEP))
    return fuse(bare, sweeps, coloured)


def read_unswept(name: str) -> Scene:
    """The log without its LiDAR, which takes most of the time."""
    return _bare_scene(name, _street(name))


def _bare_scene(name: str, street: Street) -> Scene:
    yaws, focal_px = (RING_YAWS_DEG, RING_FOCAL_PX) if street.variant.ring else (CAMERA_YAWS_DEG, FOCAL_PX)
    cameras = {camera: _camera(yaw, focal_px) for camera, yaw in yaws.items()}
    bare = Scene(
        source=name,
        cameras=cameras,
        times_s=torch.from_numpy(TIMES_S).float(),
        world_from_ego=street.world_from_ego,
        actors=tuple(street.actors),
        image=cache(lambda camera, frame: _photograph(street, bare, cameras[camera], frame)),  # clips overlap
        map_lines=street.lane_lines(),
        map_areas=street.areas(),
        description=street.variant.description,
    )
    return bare


def true_video(scene: Scene, shot: Shot) -> Tensor | None:
    """What the camera would really see of an edited scene; None unless the scene is synthetic."""
    if not scene.source.startswith(SYNTHETIC):
        return None
    street, size = _street(scene.source), (shot.camera.height, shot.camera.width)
    camera = shot.camera.fitted(2 * size[0], 2 * size[1])
    return torch.stack([fit_image(_photograph(street, scene, camera, frame), *size) for frame in shot.frames])


def true_surfaces(scene: Scene, camera: Camera, frame: int) -> dict[str, tuple[Tensor, Tensor]]:
    """For each actor that a camera really sees: its pixels [N, 2] as column and row, and the world points [N, 3]."""
    street, (origin, directions) = _street(scene.source), _pixel_rays(scene, camera, frame)
    distance = cast(street.buildings + street.trees, origin, directions, _to_ground(origin, directions))[0]
    owner = np.full(len(distance), -1)
    for number, placed in enumerate(_actors(street, scene, frame)):
        nearest = cast([placed], origin, directions, distance)[0]
        owner[nearest < distance], distance = number, nearest
    found = {}
    for number, actor in enumerate(actor for actor in scene.actors if actor.present[frame]):
        if len(hit := np.flatnonzero(owner == number)):
            pixels, points = np.stack([hit % camera.width, hit // camera.width]), directions[:, hit] * distance[hit]
            found[actor.id] = torch.from_numpy(pixels.T), torch.from_numpy((origin + points).T)
    return found


def sweep(street: Street, scene: Scene, frame: int) -> Tensor:
    """One turn of the LiDAR, as points [N, 3] in the ego frame."""
    # Each turn starts at another phase, or a car that keeps pace would be hit at the same spots every time.
    phase = np.random.default_rng(frame).uniform(size=2)
    elevation = np.radians(-22 + 34 * (np.arange(BEAMS)[:, None] + phase[0]) / BEAMS)
    azimuth = 2 * np.pi * (np.arange(AZIMUTHS) + phase[1]) / AZIMUTHS
    x, y, z = np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)
    rays = np.stack(np.broadcast_arrays(x, y, z)).reshape(3, -1).astype(np.float32)
    mount = torch.tensor([0, 0, LIDAR_HEIGHT_M])
    origin, directions = _in_world(scene.world_from_ego[frame] @ pose(torch.eye(3), mount), rays)
    bodies = street.buildings + street.trees + _actors(street, scene, frame)
    distance = cast(bodies, origin, directions, _to_ground(origin, directions))[0]
    returned = distance < LIDAR_RANGE_M
    return torch.from_numpy(rays[:, returned] * distance[returned]).T + mount


def _street(name: str) -> Street:
    seed, _, words = name.removeprefix(SYNTHETIC).strip().partition("+")
    if not seed.isdecimal():
        raise UserError(f"'{name}' needs a whole number as its seed, as in synthetic:7.")
    return Street(int(seed), Variant.of(words))


def _camera(yaw_deg: float, focal_px: float) -> Camera:
    optical_axes = torch.tensor([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
    mount = pose(rotation_about("z", torch.tensor(math.radians(yaw_deg))) @ optical_axes, torch.tensor([0, 0, 1.7]))
    centred = Camera(IMAGE_HEIGHT, IMAGE_WIDTH, focal_px, focal_px, IMAGE_WIDTH / 2, IMAGE_HEIGHT / 2, mount)
    return replace(centred, cy=0.4 * IMAGE_HEIGHT)  # more road than sky


def _pixel_rays(scene: Scene, camera: Camera, frame: int) -> tuple[Array, Array]:
    right = (np.arange(camera.width) + 0.5 - camera.cx) / camera.fx
    down = (np.arange(camera.height)[:, None] + 0.5 - camera.cy) / camera.fy
    rays = np.stack(np.broadcast_arrays(right, down, 1)).reshape(3, -1).astype(np.float32)
    return _in_world(scene.world_from_ego[frame] @ camera.ego_from_camera, rays / np.linalg.norm(rays, axis=0))


def _photograph(street: Street, scene: Scene, camera: Camera, frame: int) -> Tensor:
    origin, directions = _pixel_rays(scene, camera, frame)
    shading = street.trees + _actors(street, scene, frame)
    to_ground = _to_ground(origin, directions)
    distance, normal, colour = cast(street.buildings + shading, origin, directions, to_ground)
    sunlight = np.maximum(street.sun[:, 0] @ normal, 0)
    ground = np.flatnonzero(np.isfinite(to_ground) & (distance == to_ground))
    points = origin + directions[:, ground] * distance[ground]
    colour[:, ground] = street.ground(points)
    sunlight[ground] = street.sun[2] * ~blocked(shading, points, street.sun) - 0.15
    if street.variant.description:
        normal[2, ground] = 1
        seen = Surfaces(origin, directions, distance, normal, colour, sunlight, ground)
        image = weathered(street, seen, frame)
    else:
        haze = 1 - np.exp(-distance / 300)
        image = colour * (AMBIENT + 0.5 * sunlight) * (1 - haze) + street.sky(directions) * haze
    return torch.from_numpy((image.T.clip(0, 1) * 255).round().astype(np.uint8)).reshape(camera.height, camera.width, 3)


def _actors(street: Street, scene: Scene, frame: int) -> list[Placed]:
    return [(street.body_of(a), a.world_from_box[frame].numpy()) for a in scene.actors if a.present[frame]]


def _in_world(world_from_sensor: Tensor, rays: Array) -> tuple[Array, Array]:
    matrix = world_from_sensor.numpy()
    return matrix[:3, 3:], matrix[:3, :3] @ rays


def _to_ground(origin: Array, directions: Array) -> Array:
    return np.where(directions[2] < -1e-4, origin[2] / np.maximum(-directions[2], 1e-4), np.inf)
