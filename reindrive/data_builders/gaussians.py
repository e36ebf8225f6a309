"""Conditions from Gaussians: each frame is reconstructed from the images of its own moment, and seen from the ego's
edited pose. So actors move as they were recorded, and no edit can move them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from reindrive.config.errors import UserError
from reindrive.config.files import digest_of
from reindrive.config.seeds import digest
from reindrive.geometry import invert, transform
from reindrive.reconstruction.depth import depth_digest, depth_source
from reindrive.reconstruction.network import Reconstructor, find_reconstruction
from reindrive.reconstruction.takes import device_here
from reindrive.reconstruction.views import COVERED, Views, neighbours, poses_of, source_shots, to_bytes
from reindrive.render import Condition, Rendering
from reindrive.render.gaussians import Splats, Viewpoints
from reindrive.render.points import NOBODY
from reindrive.render.silhouettes import visible_extents
from reindrive.scene import Points, Scene, Shot
from reindrive.scene.edits import TimeLapse
from reindrive.scene.labels import Labels
from reindrive.scene.scenarios import Scenario
from reindrive.scene.selection import EGO

MIN_OPACITY = 0.05
"""A fainter pixel has no depth to tell."""
HALF_NEAR_M = 10.0
"""The depth that a model is told as 0.5, between 1 at the lens and 0 at the horizon."""
PIXELS_AT_ONCE = {"cpu": 50_000}
MARGIN_M, CLEARANCE_M = 0.25, 0.15
"""A pixel is an actor's if its point lies within the first of its box, and the second above the box's floor."""
ONLY_THE_EGO = (
    "Gaussians show the actors as they were recorded, so only the ego's path can be edited. To move, add or remove an "
    "actor, use the point-cloud recipe: leave out --config freegen and --reconstruction."
)


def gaussians_digest(reconstruction: str, depth: str) -> str:
    """Changes when the conditions would. A wrong name is refused."""
    return digest(digest_of(find_reconstruction(reconstruction)), depth_digest(depth))


def require_suitable(scenario: Scenario) -> None:
    if scenario.condition:
        raise UserError("a condition video has no depth or opacity; give a scene, or use the point-cloud recipe.")
    for edit in scenario.edits:
        if isinstance(edit, TimeLapse) or {name.lower() for name in (edit.actor, *edit.mentions().values())} != {EGO}:
            raise UserError(f"{edit.word} changes an actor. {ONLY_THE_EGO}")


def load_reconstructor(name: str, device: torch.device) -> Reconstructor:
    """Each network is loaded once in a process."""
    return _load(folder := find_reconstruction(name), digest_of(folder), device_here(device))


@lru_cache(maxsize=2)
def _load(folder: Path, digest: str, device: torch.device) -> Reconstructor:
    return Reconstructor.load(str(folder)).to(device)


@torch.no_grad()
def splat(network: Reconstructor, views: Views, viewpoints: Viewpoints) -> Splats:
    """`network(views, viewpoints)`, a few moments at a time. The result is on the views' device."""
    device, home, parts = next(network.parameters()).device, views.rgb.device, []
    pixels = max(views.depth_m[0].numel(), viewpoints.intrinsics.shape[1] * viewpoints.height * viewpoints.width)
    at_once = max(PIXELS_AT_ONCE.get(device.type, 2_000_000) // pixels, 1)
    for part in (slice(first, first + at_once) for first in range(0, len(views), at_once)):
        poses, intrinsics = viewpoints.world_from_camera[part].to(device), viewpoints.intrinsics[part].to(device)
        own = replace(viewpoints, world_from_camera=poses, intrinsics=intrinsics)
        parts.append(vars(network(views[part].to(device), own)))
    return Splats(**{key: torch.cat([part[key].to(home) for part in parts]) for key in parts[0]})


def as_control(splats: Splats) -> tuple[Tensor, Tensor]:
    """uint8 colour [..., 3], and nearness and opacity [..., 2]."""
    nearness = (splats.opacity > MIN_OPACITY) / (1 + splats.depth_m / HALF_NEAR_M)
    return to_bytes(splats.rgb), to_bytes(torch.stack([nearness, splats.opacity], dim=-1))


def require_views(scene: Scene, cameras: Sequence[str], depth: str) -> None:
    for camera in cameras:
        neighbours(scene, camera, 1, depth_source(scene, depth))


class GaussianConditions:
    """Keeps the last shot's images and depth, which take the longest, for the next path through the same frames."""

    def __init__(self, reconstruction: str, depth: str, device: torch.device) -> None:
        self.reconstruction, self.depth, self.device = reconstruction, depth, device
        self._last = WeakKeyDictionary[Scene, dict[object, Views]]()

    def __call__(self, scene: Scene, edited: Scene, shot: Shot, prompt: str) -> tuple[Condition, Labels]:
        network = load_reconstructor(self.reconstruction, self.device)
        key = (shot.camera_name, shot.frames, shot.camera.height, shot.camera.width)
        if key not in self._last.get(scene, {}):
            source = depth_source(scene, self.depth)
            shots = source_shots(scene, shot, network.sizes.views, source)
            self._last[scene] = {key: Views.recorded(scene, shots, source, device_here(self.device))}
        return _condition(network, self._last[scene][key], edited, shot, prompt)


def _condition(
    network: Reconstructor, views: Views, edited: Scene, shot: Shot, prompt: str
) -> tuple[Condition, Labels]:
    poses, intrinsics = poses_of(edited, shot)
    splats = splat(
        network, views, Viewpoints(poses[:, None], intrinsics[:, None], shot.camera.height, shot.camera.width)
    )
    rgb, geometry = (images[:, 0] for images in as_control(splats))
    depth_m = splats.depth_m.where(splats.opacity > COVERED, torch.inf)[:, 0]
    rendering = Rendering(rgb, depth_m, _owners(edited, shot, depth_m))
    # An actor's outline is the least that its box holds, and grows with its points. Without any it would have none.
    centre = Points.black(torch.zeros(1, 3))
    solid = replace(edited, actors=tuple(a if len(a.points) else replace(a, points=centre) for a in edited.actors))
    labels = Labels.of(edited, shot, *visible_extents(solid, shot, rendering))
    condition = Condition.of(edited, shot, rendering, prompt)
    return replace(condition, geometry=geometry[None], boxes=labels.visible_boxes[None]), labels


def _owners(scene: Scene, shot: Shot, depth_m: Tensor) -> Tensor:
    """The actor [T, H, W] in whose box each pixel's point lies, so that no actor is taken for what hides it."""
    owners, rays = torch.full(depth_m.shape, NOBODY, dtype=torch.int32), shot.camera.rays()
    size_m, world_from_box, present = shot.stacked(scene.actors)
    box_from_camera = invert(world_from_box) @ scene.world_from_camera(shot.camera_name, shot.frames)[:, None]
    for frame, actor in present.nonzero().tolist():
        points, half = transform(box_from_camera[frame, actor], rays * depth_m[frame, ..., None]), size_m[actor] / 2
        owners[frame][(points.abs() < half + MARGIN_M).all(-1) & (points[..., 2] > CLEARANCE_M - half[2])] = actor
    return owners
