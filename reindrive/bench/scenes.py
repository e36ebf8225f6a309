"""Fuse and render a made-up log of Waymo's size."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor

from reindrive.bench.timing import Timing, timed
from reindrive.config.seeds import seeded
from reindrive.config.stopwatch import Stopwatch
from reindrive.geometry import Camera, pose, rotation_about, transform
from reindrive.logs import fusion
from reindrive.media import fit_image, to_pil
from reindrive.render import render_points
from reindrive.scene import Actor, Clip, FileImages, Scene, Shot
from reindrive.scene.scene import POINT_RADIUS
from reindrive.scene.storage import load_scene, save_scene

CAMERA_YAWS_DEG = (0, 45, -45, 90, -90)
CAR_M = torch.tensor([4.5, 1.9, 1.6])
SPEED_M_PER_FRAME, LIDAR_HEIGHT_M, RANGE_M, WALL_M, BEAMS = 1.0, 2.2, 75, 14, 64
PLAIN_FRAMES = 2


@dataclass(frozen=True)
class LogSize:
    """The log for the `render` benchmark."""

    sweeps: int = 200
    """Frames in the log."""
    points: int = 170_000
    """In each sweep."""
    image_rows: int = 1280
    """Of each of the five cameras, whose images are half as wide again."""
    clip: Clip = Clip(49, 480, 832)


def fuse_and_render(size: LogSize, with_baseline: bool) -> tuple[Timing, Timing, Timing | None]:
    """Fusing and storing, which is an import less its reader; our render; and the plain render."""
    with TemporaryDirectory() as scratch:
        bare, stored = _bare_scene(size, Path(scratch) / "image.jpg"), Path(scratch) / "scene"
        sweeps = list(_sweeps(bare, size.points))

        def store(clock: Stopwatch) -> None:
            with clock("fuse"):
                fused = fusion.fuse(bare, (sweeps.pop(0) for _ in range(len(sweeps))))
            with clock("store"):
                save_scene(fused, stored)

        fusing = timed(store, None, {"colour": (fusion, "colour_points")})
        scene = load_scene(stored)
        shot = Shot.of(scene, size.clip)  # from the first frame, which has the whole street before it
        ours = timed(lambda clock: clock("render")(render_points)(scene, shot), None, {})
        ours = replace(ours, notes={"points": scene.point_count})
        if not with_baseline:
            return fusing, ours, None
        frames = sorted(
            {shot.frames[(2 * n + 1) * len(shot.frames) // (2 * PLAIN_FRAMES)] for n in range(PLAIN_FRAMES)}
        )
        plain = timed(lambda clock: [clock("render")(plain_frame)(scene, shot, frame) for frame in frames], None, {})
        return fusing, ours, plain.scaled(len(frames), len(shot.frames), "frames")


def plain_frame(scene: Scene, shot: Shot, frame: int) -> Tensor:
    """The obvious renderer: project every point, then test depth and paint once for each pixel of the disc."""
    camera, placed = shot.camera, scene.actor_points_at(shot.camera_name, frame)
    static = transform(scene.camera_from_world(shot.camera_name, frame), scene.static.xyz)
    points = torch.cat([static, *(xyz for *_, xyz in placed)])
    rgb = torch.cat([scene.static.rgb, *(scene.actors[actor].points.rgb[which] for actor, which, _ in placed)])
    radius = POINT_RADIUS * min(camera.height, camera.width)
    pad, width = int(radius), camera.width + 4 * int(radius)
    index, row, column = camera.locate(points, pad)
    depth, rgb, centre = points[index, 2], rgb[index], (row + 2 * pad) * width + column + 2 * pad
    reach = range(-pad, pad + 1)
    offsets = [down * width + right for down in reach for right in reach if down**2 + right**2 <= radius**2]
    nearest = torch.full(((camera.height + 4 * pad) * width,), torch.inf)
    image = torch.zeros(len(nearest), 3, dtype=torch.uint8)
    for offset in offsets:
        nearest.scatter_reduce_(0, centre + offset, depth, "amin")
    for offset in offsets:
        wins = (nearest[centre + offset] == depth).nonzero()[:, 0]
        image[centre[wins] + offset] = rgb[wins]
    return image.view(-1, width, 3)[2 * pad : 2 * pad + camera.height, 2 * pad : 2 * pad + camera.width]


def _bare_scene(size: LogSize, image: Path) -> Scene:
    """A straight street between walls, with a parked car every 6 m on each side."""
    rows, columns, frames = size.image_rows, size.image_rows * 3 // 2, size.sweeps
    blotches = torch.randint(256, (rows // 8, columns // 8, 3), dtype=torch.uint8, generator=seeded("image"))
    to_pil(fit_image(blotches, rows, columns)).save(image, quality=90)
    optical, cameras = torch.tensor([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]]), {}
    for yaw in CAMERA_YAWS_DEG:
        mount = pose(rotation_about("z", torch.tensor(math.radians(yaw))) @ optical, torch.tensor([0, 0, 2.1]))
        cameras[str(yaw)] = Camera(rows, columns, 1.07 * columns, 1.07 * columns, columns / 2, rows / 2, mount)
    level = torch.eye(3).expand(frames, 3, 3)
    ego = pose(level, torch.arange(frames)[:, None] * torch.tensor([SPEED_M_PER_FRAME, 0, 0]))
    actors = []
    for number, x in enumerate(range(0, int(frames * SPEED_M_PER_FRAME) + 40, 3)):
        poses = pose(level, torch.tensor([x, 6.0 * (-1) ** number, CAR_M[2] / 2]))
        actors.append(
            Actor(str(number), "car", CAR_M, poses, torch.zeros(frames), torch.ones(frames, dtype=torch.bool))
        )
    images = FileImages({name: [image] * frames for name in cameras})
    return Scene("bench", cameras, torch.arange(frames) / 10, ego, tuple(actors), images)


def _sweeps(scene: Scene, points: int) -> Iterator[tuple[int, Tensor]]:
    """Every ray returns. The noise in its range keeps fusion from merging what different sweeps saw."""
    centres = torch.stack([actor.world_from_box[0, :3, 3] for actor in scene.actors])
    sensor = torch.tensor([0, 0, LIDAR_HEIGHT_M])
    for frame in range(scene.frames):
        dice = seeded("sweep", frame)
        azimuth = 2 * math.pi * torch.rand(points, generator=dice)
        elevation = torch.deg2rad(2.4 - 20 * (torch.arange(points) % BEAMS / BEAMS) ** 2)
        rays = torch.stack([azimuth.cos() * elevation.cos(), azimuth.sin() * elevation.cos(), elevation.sin()], dim=1)
        distance = (
            (LIDAR_HEIGHT_M / (-rays[:, 2]).clamp(min=1e-6)).minimum(WALL_M / rays[:, 1].abs()).clamp(max=RANGE_M)
        )
        # A ray that crosses the near side of a row of cars stops there if a car is in its way.
        to_row = (centres[0, 1].abs() - CAR_M[1] / 2) / rays[:, 1].abs()
        x, y, z = (scene.world_from_ego[frame, :3, 3] + sensor + rays * to_row[:, None]).T
        on_car = (((x + 3 * (y > 0)) % 6 - 3).abs() < CAR_M[0] / 2) & (z < CAR_M[2]) & (to_row < distance)
        distance = torch.where(on_car, to_row, distance) + 0.03 * torch.randn(points, generator=dice)
        yield frame, sensor + rays * distance[:, None]
