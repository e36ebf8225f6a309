"""The metric depth of recorded images: from the log's files, from its LiDAR, or from a model."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from scipy.ndimage import distance_transform_edt
from torch import Tensor
from torch.nn.functional import grid_sample

from reindrive.config.errors import UserError, loading_model, unknown
from reindrive.config.files import digest_of
from reindrive.logs.plain.depth import read_depth_map
from reindrive.logs.synthetic.depth import true_depth
from reindrive.media import to_pil
from reindrive.render import render_points
from reindrive.scene import FileImages, Scene, Shot
from reindrive.scene.scene import SYNTHETIC

AUTO, FILES, LIDAR = WORDS = "auto", "files", "lidar"
DEFAULT_MODEL = "depth-anything/Depth-Anything-V2-Metric-Outdoor-Small-hf"
METRIC_KINDS = ("zoedepth", "depth_pro", "glpn")
"""Depth Anything's configuration says whether it is metric. Other kinds give depth up to an unknown scale."""
CLOSEST_M, FAR_M = 0.6, 200.0
"""Depths are held within these. The sky lies at the second."""


def depth_digest(depth: str) -> str:
    """Changes when a local model's weights do. A name that is neither a word nor a metric model is refused."""
    if depth.lower() in WORDS:
        return depth.lower()
    return digest_of(_metric_model(depth))


def depth_source(scene: Scene, depth: str) -> str:
    """`files`, `lidar` or a model, having refused one that the scene cannot give. The synthetic world's exact depth
    counts as its files."""
    mapped = scene.image.depths if isinstance(scene.image, FileImages) else {}
    has = {FILES: bool(mapped) or scene.source.startswith(SYNTHETIC), LIDAR: "lidar" not in scene.missing}
    if (word := depth.lower()) not in WORDS:
        return _metric_model(depth)
    if word != AUTO and not has[word]:
        lacking = "depth maps" if word == FILES else "LiDAR points"
        raise UserError(f"depth is {word}, and {scene.source} has no {lacking}; use auto or a depth model.")
    if found := [source for source in has if has[source] and word in (AUTO, source)]:
        return found[0]
    try:
        return _metric_model(DEFAULT_MODEL)
    except UserError as error:
        raise UserError(
            f"{scene.source} has no depth maps and no LiDAR, and the default depth model could not be fetched. Add "
            f"depth/CAMERA/FRAME.npy to a plain log, give --depth a model's folder, or run "
            f"`hf download {DEFAULT_MODEL}` where there is a network and copy the HF_HOME folder here."
        ) from error


def cameras_with_depth(scene: Scene, source: str) -> list[str]:
    if source == FILES and isinstance(scene.image, FileImages) and scene.image.depths:
        return list(scene.image.depths)
    return list(scene.cameras)


def measure_depth(scene: Scene, shot: Shot, source: str, device: torch.device) -> tuple[Tensor, Tensor]:
    """Depth [T, H, W], and where it was measured. Elsewhere it is that of the nearest measured pixel."""
    if source == LIDAR:
        depth = render_points(scene, shot).depth_m.nan_to_num(posinf=0)
    elif source != FILES:
        depth = torch.stack([_estimated(scene, shot, frame, source, device) for frame in shot.frames])
    elif isinstance(scene.image, FileImages) and scene.image.depths:
        depth = torch.stack([_from_file(scene, scene.image, shot, frame) for frame in shot.frames])
    else:
        depth = true_depth(scene, shot)
    measured = depth > 0
    return torch.stack(list(map(_filled, depth, measured))).clamp(CLOSEST_M, FAR_M), measured


def _filled(depth: Tensor, measured: Tensor) -> Tensor:
    if measured.all() or not measured.any():
        return depth.where(measured, FAR_M)
    rows, columns = distance_transform_edt(~measured.numpy(), return_distances=False, return_indices=True)
    return depth[rows, columns]


def _from_file(scene: Scene, images: FileImages, shot: Shot, frame: int) -> Tensor:
    """A map lies over the image as it was recorded, before any straightening."""
    name, rays = shot.camera_name, shot.camera.rays()
    camera, lens = scene.cameras[name], images.lenses.get(name)
    depth = torch.from_numpy(read_depth_map(images.depths[name][frame], camera.width / camera.height))
    pixels = lens.project(rays[..., 0], rays[..., 1]) if lens else camera.project(rays)
    return _sampled(depth, pixels / torch.tensor([camera.width, camera.height]))


def _estimated(scene: Scene, shot: Shot, frame: int, model: str, device: torch.device) -> Tensor:
    camera = scene.cameras[shot.camera_name]
    depth = _estimator(model, device)(to_pil(scene.image(shot.camera_name, frame)))["predicted_depth"]
    shares = camera.project(shot.camera.rays()) / torch.tensor([camera.width, camera.height])
    return _sampled(depth.float().cpu().squeeze(), shares)


def _sampled(depth: Tensor, shares: Tensor) -> Tensor:
    """The nearest value, since a mean across an edge would lie on neither surface."""
    return grid_sample(depth[None, None], 2 * shares[None] - 1, "nearest", "border", align_corners=False)[0, 0]


def _metric_model(name: str) -> str:
    folder = Path(name).expanduser()
    if not folder.is_dir() and name.count("/") != 1:
        raise UserError(unknown("depth", name, WORDS) + " Or give a transformers depth model's hub id or folder.")
    return _checked(str(folder.resolve()) if folder.is_dir() else name)


@lru_cache
def _checked(model: str) -> str:
    from transformers import AutoConfig

    with loading_model(model):
        config = AutoConfig.from_pretrained(model)
    if getattr(config, "depth_estimation_type", None) != "metric" and config.model_type not in METRIC_KINDS:
        raise UserError(f"model '{model}' does not give depth in metres; use one like {DEFAULT_MODEL}.")
    return model


@lru_cache(maxsize=1)
def _estimator(model: str, device: torch.device) -> Any:
    from transformers import pipeline

    with loading_model(model):
        return pipeline("depth-estimation", model, device=device)
