"""Vehicles to train and measure on: mesh files, or the synthetic world's."""

import codecs
import io
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from scipy.spatial import ConvexHull
from torch import Tensor

from reindrive.completion.clouds import area_vectors
from reindrive.completion.surfaces import Surface
from reindrive.config.console import progress, say
from reindrive.config.errors import Problems, UserError, reading
from reindrive.logs import expand_sources
from reindrive.logs.synthetic import shapes
from reindrive.logs.synthetic.raycast import Body
from reindrive.scene.scene import SYNTHETIC

Axis = Literal["x", "y", "z", "-x", "-y", "-z"]
SUFFIXES = (".obj", ".ply", ".stl", ".off", ".glb")
LENGTH_M = 4.5
"""Mesh files state no unit, so each is scaled to a car's length."""


@dataclass(frozen=True)
class Axes:
    """How the mesh files are oriented. The default is ShapeNetCore v2's."""

    forward: Axis = "-z"
    """Where the nose points. Type a negative axis with an equals sign, as in --axes.forward=-y."""
    up: Axis = "y"
    """Where the roof is."""

    def __post_init__(self) -> None:
        if self.forward[-1] == self.up[-1]:
            raise UserError(f"axes.forward is {self.forward} and axes.up is {self.up}; give two different axes.")

    @property
    def box_from_mesh(self) -> Tensor:
        forward, up = (torch.eye(3)["xyz".index(a[-1])] * (-1 if "-" in a else 1) for a in (self.forward, self.up))
        return torch.stack([forward, torch.linalg.cross(up, forward), up])


def find_meshes(meshes: str) -> list[str]:
    """One entry per vehicle."""
    if meshes.startswith(SYNTHETIC):
        return expand_sources(meshes)
    path = Path(meshes).expanduser()
    if not path.exists():
        raise UserError(f"{path} does not exist; give a folder of meshes or synthetic:FIRST-LAST.")
    files = [path] if path.is_file() else sorted(path.rglob("[!.]*"))
    if not (found := [str(file) for file in files if file.suffix.lower() in SUFFIXES and file.is_file()]):
        raise UserError(f"{path} holds no mesh; give files that end in {', '.join(SUFFIXES)}.")
    return found


def read_surfaces(sources: list[str], axes: Axes) -> list[Surface]:
    """A large collection always has a few odd files, which are named and left out. If most are odd, it is refused."""
    surfaces, problems = [], Problems()
    for done, source in enumerate(progress(sources, "Meshes"), 1):
        with problems.at():
            surfaces.append(Surface.of(read_triangles(source, axes)))
        if len(problems.messages) > done / 2 and done >= min(len(sources), 10):
            problems.raise_any()
    for message in problems.messages:
        say(f"Left out: {message}")
    return surfaces


def read_triangles(source: str, axes: Axes) -> Tensor:
    """[F, 3, 3] in metres, with x forward and z up."""
    if source.startswith(SYNTHETIC):
        return triangles_of(shapes.vehicle(np.random.default_rng(int(source.removeprefix(SYNTHETIC))))[1])
    import trimesh

    with reading(source, "Export it again, or remove it.", TypeError, AttributeError, AssertionError):
        # From bytes, so that no material or texture is opened. A byte-order mark would cost the first vertex.
        file = io.BytesIO(Path(source).read_bytes().removeprefix(codecs.BOM_UTF8))
        corners = np.array(trimesh.load_mesh(file, Path(source).suffix.lower()[1:], process=False).triangles)
    triangles = torch.from_numpy(corners).view(-1, 3, 3) @ axes.box_from_mesh.double().T
    if not triangles.isfinite().all() or not area_vectors(triangles).any():
        raise UserError(f"{source} has no faces, or a vertex that is not a number; export it again, or remove it.")
    low, high = triangles.flatten(0, 1).aminmax(dim=0)
    length, width, height = size = (high - low).tolist()
    if length < max(size) or min(size) < length / 20:
        raise UserError(
            f"{source} is {length:.3g} long, {width:.3g} wide and {height:.3g} high, unlike a vehicle; "
            f"check --axes.forward ({axes.forward}) and --axes.up ({axes.up})."
        )
    return ((triangles - low) * LENGTH_M / length).float()


def triangles_of(body: Body) -> Tensor:
    """The faces of a synthetic body's convex solids, whose corners are where three planes meet."""
    faces = []
    for solid in body.solids:
        triples = np.array(list(combinations(range(len(solid.offsets)), 3)))
        triples = triples[np.abs(np.linalg.det(solid.normals[triples])) > 1e-4]
        corners = np.linalg.solve(solid.normals[triples], solid.offsets[triples, None])[..., 0]
        corners = corners[(corners @ solid.normals.T <= solid.offsets + 1e-4).all(1)]
        faces.append(corners[ConvexHull(corners).simplices])
    return torch.from_numpy(np.concatenate(faces))
