"""A plain log's depth maps: depth/CAMERA/FRAME.npy."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from reindrive.config.errors import UserError, reading, unknown
from reindrive.logs.assembly import Array, Recording, numbered_files

HOW = "Save each depth map with numpy.save, as floats [rows, columns] in metres, of the whole image at any scale."
MAX_MEDIAN_M = 300
ASPECT_SLACK = 0.05
UPRIGHT = -0.7
"""A camera's y axis rises less than this if the road is at the foot of its image."""
INVERTED = 1.5
"""The foot of an image shows the nearest road, so no drive has it this many times as far as the middle."""


def with_depth_maps(cameras: dict[str, Recording], folder: Path, frames: list[int]) -> dict[str, Recording]:
    cameras = dict(cameras)
    for own in sorted(folder.glob("[!.]*")):
        if (name := own.name.lower()) not in cameras:
            raise UserError(f"{own}: {unknown('camera', name, cameras)} Depth maps are depth/CAMERA/FRAME.npy.")
        found = numbered_files(own, (".npy",))
        if lacking := [frame for frame in frames if frame not in found]:
            raise UserError(f"{own} has no {lacking[0]}.npy for frame {lacking[0]}. {HOW}")
        cameras[name] = replace(cameras[name], depths=[found[frame] for frame in frames])
        _require_depth(cameras[name], own)
    return cameras


def read_depth_map(path: Path, aspect: float) -> Array:
    """float32 [rows, columns] of any size that has the image's shape. 0 is unknown, and infinity the sky."""
    stored = _mapped(path, aspect)
    with reading(path, HOW):
        depth = np.where(stored > 0, stored, 0).astype(np.float32)
        if not depth.any():
            raise ValueError("none of its values is above 0")
        if len(finite := depth[(depth > 0) & np.isfinite(depth)]) and not 1 < np.median(finite) < MAX_MEDIAN_M:
            raise ValueError(f"its median is {np.median(finite):g}, which is no street's depth in metres")
    return depth


def _require_depth(camera: Recording, folder: Path) -> None:
    """Every map's form is checked and three are read, so that a wrong kind of file stops the import."""
    paths, aspect = camera.depths, camera.lens.width / camera.lens.height
    for path in paths:
        _mapped(path, aspect)
    samples = [read_depth_map(paths[index], aspect) for index in (0, len(paths) // 2, -1)]
    if camera.ego_from_camera[2, 1] < UPRIGHT and all(map(_is_inverted, samples)):
        raise UserError(
            f"{folder} has its largest values on the nearest road, as disparity, a model's relative depth or a flipped "
            f"map has. {HOW}"
        )


def _mapped(path: Path, aspect: float) -> Array:
    """Only the header is read."""
    with reading(path, HOW, EOFError):
        depth = np.load(path, mmap_mode="r")
        if not isinstance(depth, np.ndarray) or (depth := depth.squeeze()).ndim != 2 or depth.dtype.kind != "f":
            raise ValueError("it is not a table of floats")
        if abs(depth.shape[1] / max(len(depth), 1) / aspect - 1) > ASPECT_SLACK:
            raise ValueError(f"its shape is {list(depth.shape)}, and its image is {aspect:.3g} times as wide as high")
    return depth


def _is_inverted(depth: Array) -> bool:
    sixth = len(depth) // 6
    middle, foot = (band[band > 0] for band in (depth[2 * sixth : 4 * sixth], depth[5 * sixth :]))
    return bool(len(middle) and len(foot) and np.median(foot) > INVERTED * np.median(middle))
