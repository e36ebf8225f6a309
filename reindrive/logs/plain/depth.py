"""A plain log's depth maps: depth/CAMERA/FRAME.npy."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from reindrive.config.errors import UserError, reading, unknown
from reindrive.logs.assembly import Array, Recording, numbered_files

HOW = "Save each depth map with numpy.save, as floats [rows, columns] in metres."
MAX_MEDIAN_M = 300
ASPECT_SLACK = 0.05


def with_depth_maps(cameras: dict[str, Recording], folder: Path, frames: list[int]) -> dict[str, Recording]:
    """Each camera's first map is read, so that a wrong kind of file stops the import."""
    cameras = dict(cameras)
    for own in sorted(folder.glob("[!.]*")):
        if (name := own.name.lower()) not in cameras:
            raise UserError(f"{own}: {unknown('camera', name, cameras)} Depth maps are depth/CAMERA/FRAME.npy.")
        found, lens = numbered_files(own, (".npy",)), cameras[name].lens
        if lacking := [frame for frame in frames if frame not in found]:
            raise UserError(f"{own} has no {lacking[0]}.npy for frame {lacking[0]}. {HOW}")
        read_depth_map(found[frames[0]], lens.width / lens.height)
        cameras[name] = replace(cameras[name], depths=[found[frame] for frame in frames])
    return cameras


def read_depth_map(path: Path, aspect: float) -> Array:
    """float32 [rows, columns] of any size that has the image's shape. 0 is unknown, and infinity the sky."""
    with reading(path, HOW, EOFError):
        depth = np.load(path)
        if not isinstance(depth, np.ndarray) or (depth := depth.squeeze()).ndim != 2 or depth.dtype.kind != "f":
            raise ValueError("it is not a table of floats")
        if abs(depth.shape[1] / max(len(depth), 1) / aspect - 1) > ASPECT_SLACK:
            raise ValueError(f"its shape is {list(depth.shape)}, and its image is {aspect:.3g} times as wide as high")
        depth = np.where(depth > 0, depth, 0).astype(np.float32)
        if len(finite := depth[(depth > 0) & np.isfinite(depth)]) and not 1 < np.median(finite) < MAX_MEDIAN_M:
            raise ValueError(f"its median is {np.median(finite):g}, which is no street's depth in metres")
    return depth
