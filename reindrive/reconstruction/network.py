"""The reconstruction network: a Gaussian for each pixel and one for each voxel."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.functional import max_pool2d, normalize

from reindrive.config.errors import UserError, reading, require_at_least, unknown
from reindrive.config.files import find_weights, read_manifest, staged, write_manifest
from reindrive.geometry import invert
from reindrive.reconstruction.triplane import Triplane, mlp
from reindrive.reconstruction.unet import HEAD_WIDTH, UNet
from reindrive.reconstruction.views import Views
from reindrive.render.gaussians import Gaussians, Splats, Viewpoints, render_gaussians

INPUTS = 14
"""Colour 3, depth, its steps up and down, measured, present, and the Plücker ray 6."""
PARTS = (3, 4, 3, 1, 3)
"""What describes a Gaussian: offset, rotation, scale, opacity and colour."""
MAX_OPACITY = 0.99
"""The rasterisers drop the Gaussian that would close a pixel, which is then at most 1% of it."""
DEPTH_FREEDOM = (0.05, 2.0)
"""How far the logarithm of a measured and of a guessed depth may change. Driving ahead shows no error in the depth of a
lane line, which then bends when it is seen from the side."""
TYPICAL_DEPTH_M = 15.0
VOLUME_LEVEL = 2
"""The level of the U-Net that the triplane reads."""
WEIGHTS = "reconstruction.safetensors"


@dataclass(frozen=True)
class Architecture:
    """The sizes of the reconstruction network."""

    views: int = 3
    """Cameras read at once: the wanted one, and those that look most nearly its way."""
    widths: tuple[int, ...] = (32, 48, 64, 96)
    """Of the U-Net's levels, each half the size of the one before."""
    cells: int = 24
    """Voxels along each level side of the volume."""
    levels: int = 6
    """Voxels from its bottom to its top."""
    extent_m: float = 54.0
    """The length of each level side."""
    plane_width: int = 64
    """Of the triplane's features."""
    layers: int = 2
    """Of deformable attention to the images and between the planes."""
    least_px: float = 0.55
    """The least size of a pixel's Gaussian. Points are sharpest from the recorded path, and fall apart beside it."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "widths", tuple(self.widths))
        require_at_least(1, **{name: value for name, value in vars(self).items() if name not in ("widths", "least_px")})
        require_at_least(0, least_px=self.least_px)
        if len(self.widths) <= VOLUME_LEVEL or any(w < 1 or w % HEAD_WIDTH for w in (*self.widths, self.plane_width)):
            raise UserError(f"give three widths or more; they and plane_width must be multiples of {HEAD_WIDTH}.")


class Reconstructor(nn.Module):
    def __init__(self, sizes: Architecture) -> None:
        super().__init__()
        self.sizes = sizes
        self.autocast: Callable[[], AbstractContextManager[Any]] = nullcontext
        """Covers the layers and none of the geometry."""
        self.unet, self.decode = UNet(INPUTS, sizes.widths), mlp(sizes.widths[0], sum(PARTS))
        volume = (sizes.cells, sizes.levels, sizes.extent_m, sizes.plane_width, sizes.layers)
        self.triplane = Triplane(*volume, sizes.widths[VOLUME_LEVEL], sum(PARTS))
        # Training starts from each pixel's own colour at its own depth, in a faint volume.
        for weight in (*self.decode[-1].parameters(), *self.triplane.decode[-1].parameters()):
            nn.init.zeros_(weight)

    def forward(self, views: Views, viewpoints: Viewpoints) -> Splats:
        """What each moment's views show from its viewpoints."""
        poses = invert(views.world_from_camera[:, :1]) @ viewpoints.world_from_camera
        return render_gaussians(self.gaussians(views), replace(viewpoints, world_from_camera=poses))

    def gaussians(self, views: Views) -> Gaussians:
        """In the frame of each moment's first camera."""
        anchor_from_camera = invert(views.world_from_camera[:, :1]) @ views.world_from_camera
        rays = torch.einsum("bvij,bvhwj->bvhwi", anchor_from_camera[..., :3, :3], views.rays())
        origins, real = anchor_from_camera[:, :, None, None, :3, 3], views.present.flatten(2).any(2)
        real = real | ~real.any(1, keepdim=True)
        references, seen = self.triplane.look(invert(anchor_from_camera), views.intrinsics, rays.shape[2:4])
        inputs, points = _inputs(views, origins, rays), origins + rays * views.depth_m[..., None]
        with self.autocast():
            levels = [level.movedim(1, -1).unflatten(0, real.shape) for level in self.unet(inputs, real)]
            maps, step = levels[VOLUME_LEVEL], 2**VOLUME_LEVEL
            at = (slice(None), slice(None), *(slice(step // 2, side * step, step) for side in maps.shape[2:4]))
            voxels = self.triplane(maps, points[at], views.present[at], references, seen & real[..., None, None])
            pixels = self.decode(levels[0])
        on_pixels = _on_pixels(pixels.float(), views, origins, rays, self.sizes.least_px)
        return Gaussians.join(on_pixels, self._in_voxels(voxels.float()))

    def _in_voxels(self, values: Tensor) -> Gaussians:
        (offset, rotation, scale, opacity, colour), cell_m = values.split(PARTS, -1), self.triplane.cell_m
        return Gaussians(
            self.triplane.voxels + cell_m * offset.tanh(),
            _turned_a_little(rotation),
            0.8 * cell_m * (scale - 1).sigmoid(),
            MAX_OPACITY * (opacity[..., 0] - 4).sigmoid(),
            colour.sigmoid(),
        )

    def save(self, folder: Path) -> None:
        with staged(folder / WEIGHTS) as new:
            save_file({name: value.half().cpu().contiguous() for name, value in self.state_dict().items()}, new)
        write_manifest(folder, "reconstruction", {"architecture": asdict(self.sizes)})

    @staticmethod
    def load(name: str) -> "Reconstructor":
        folder = find_reconstruction(name)
        with reading(f"the reconstruction {folder}", "Train it again.", SafetensorError, RuntimeError):
            with torch.random.fork_rng([]):
                network = Reconstructor(architecture_of(folder))
            network.load_state_dict(load_file(folder / WEIGHTS))
        return network.requires_grad_(False)


def find_reconstruction(name: str) -> Path:
    """The folder of a bundled network, or of one that `reconstruction` or `cotrain` wrote."""
    source = Path(find_weights(name, "reconstruction"))
    for folder in (source, source / "reconstruction"):
        if (folder / "reconstruction.json").is_file():
            return folder.resolve()
    raise UserError(
        unknown("reconstruction", name, ["nano"]) + " Or give the folder of a finished `reindrive reconstruction`."
    )


def architecture_of(folder: Path) -> Architecture:
    with reading(f"the reconstruction {folder}", "Train it again.", TypeError):
        return Architecture(**read_manifest(folder, "reconstruction")["architecture"])


def _inputs(views: Views, origins: Tensor, rays: Tensor) -> Tensor:
    """[B * V, INPUTS, H, W]."""
    directions, depth = normalize(rays, dim=-1), (views.depth_m / TYPICAL_DEPTH_M).log()
    steps = [(3 * (max_pool2d(sign * depth, 3, 1, 1) - sign * depth)).tanh() for sign in (1, -1)]
    known = torch.stack([depth, *steps, views.measured.float(), torch.ones_like(depth)], dim=-1)
    content = torch.cat([views.rgb / 64 - 2, known], dim=-1) * views.present[..., None]
    moments = torch.linalg.cross(origins.expand_as(directions), directions)
    return torch.cat([content, directions, moments], dim=-1).flatten(0, 1).movedim(-1, 1)


def _on_pixels(values: Tensor, views: Views, origins: Tensor, rays: Tensor, least_px: float) -> Gaussians:
    """Sizes and sideways offsets count in the pixel's own width at its depth, so they hold at any resolution."""
    offset, rotation, scale, opacity, colour = values.split(PARTS, -1)
    freedom = torch.where(views.measured, *DEPTH_FREEDOM)[..., None]
    depth_m = views.depth_m[..., None] * (freedom * offset[..., 2:].tanh()).exp()
    pixel_m = depth_m / views.intrinsics[:, :, None, None, :1]
    aside = offset[..., :1].tanh() * (rays[:, :, :1, 1:2] - rays[:, :, :1, :1])
    aside = aside + offset[..., 1:2].tanh() * (rays[:, :, 1:2, :1] - rays[:, :, :1, :1])
    size_px = (4 * (scale - 2.2).sigmoid()).clamp(min=1e-3)
    parts = (
        origins + (rays + aside) * depth_m,
        _turned_a_little(rotation),
        pixel_m * (size_px**4 + least_px**4) ** 0.25,
        MAX_OPACITY * (opacity[..., 0] + 2).sigmoid() * views.present,
        views.rgb / 255 + 0.2 * colour,
    )
    return Gaussians(*(part.flatten(1, 3) for part in parts))


def _turned_a_little(values: Tensor) -> Tensor:
    return torch.cat([1 + values[..., :1], values[..., 1:]], dim=-1)
