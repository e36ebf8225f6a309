"""A scene on disk: `scene.json`, `tensors.safetensors` and `images/`."""

import shutil
from contextlib import AbstractContextManager
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from reindrive.config.errors import reading
from reindrive.config.files import read_manifest, require_empty, staged, write_manifest
from reindrive.geometry import Camera
from reindrive.geometry.camera import Lens
from reindrive.media import to_pil
from reindrive.scene.scene import Actor, FileImages, Points, Scene, opened_image


def is_stored_scene(folder: Path) -> bool:
    return (folder / "scene.json").is_file() and not (folder / "sample.json").exists()  # nuScenes has one too


def stored_frames(folder: Path) -> int:
    with _reading(folder), safe_open(folder / "tensors.safetensors", "pt") as tensors:
        return len(tensors.get_tensor("times_s"))


def save_scene(scene: Scene, folder: Path, log_digest: str | None = None) -> None:
    """`log_digest` lets a later import tell whether this scene is already that of its log."""
    require_empty(folder)
    tensors = _tensors(scene, "") | _tensors(scene.static, "static.")
    tensors |= {f"map_lines.{index}": line for index, line in enumerate(scene.map_lines)}
    for kind, areas in scene.map_areas.items():
        tensors |= {f"map_areas.{kind}.{index}": area for index, area in enumerate(areas)}
    tensors |= {f"ego_from_exposure.{name}": poses for name, poses in scene.ego_from_exposure.items()}
    lenses = scene.image.lenses if isinstance(scene.image, FileImages) else {}
    for index, actor in enumerate(scene.actors):
        tensors |= _tensors(actor, f"actors.{index}.") | _tensors(actor.points, f"actors.{index}.points.")
    with staged(folder) as new:
        (new / "images").mkdir(parents=True)
        save_file({key: tensor.contiguous().clone() for key, tensor in tensors.items()}, new / "tensors.safetensors")
        manifest = {
            "source": scene.source,
            "log_digest": log_digest,
            "missing": scene.missing,
            "cameras": {
                name: vars(camera) | {"ego_from_camera": camera.ego_from_camera.tolist()}
                for name, camera in scene.cameras.items()
            },
            "lenses": {name: asdict(lens) for name, lens in lenses.items()},
            "actors": [{"id": actor.id, "category": actor.category, "log_id": actor.log_id} for actor in scene.actors],
            "map_lines": len(scene.map_lines),
            "map_areas": {kind: len(areas) for kind, areas in scene.map_areas.items()},
            "description": scene.description,
            "images": {
                name: [_save_image(scene, name, frame, new / "images") for frame in range(scene.frames)]
                for name in scene.cameras
            },
        }
        write_manifest(new, "scene", manifest | {"depths": _save_depths(scene, new / "depth")})


def load_scene(folder: Path) -> Scene:
    manifest = read_manifest(folder, "scene")
    with _reading(folder):
        tensors = load_file(folder / "tensors.safetensors")

        def stored(kind: type, prefix: str) -> dict[str, Any]:
            return {column.name: tensors[prefix + column.name] for column in fields(kind) if column.type is Tensor}

        return Scene(
            source=manifest["source"],
            cameras={
                name: Camera(**camera | {"ego_from_camera": torch.tensor(camera["ego_from_camera"])})
                for name, camera in manifest["cameras"].items()
            },
            actors=tuple(
                Actor(**actor, **stored(Actor, f"actors.{i}."), points=Points(**stored(Points, f"actors.{i}.points.")))
                for i, actor in enumerate(manifest["actors"])
            ),
            image=FileImages(
                {name: [folder / "images" / file for file in files] for name, files in manifest["images"].items()},
                {name: Lens(**lens) for name, lens in manifest.get("lenses", {}).items()},
                {name: [folder / "depth" / f for f in files] for name, files in manifest.get("depths", {}).items()},
            ),
            static=Points(**stored(Points, "static.")),
            map_lines=tuple(tensors[f"map_lines.{index}"] for index in range(manifest["map_lines"])),
            map_areas={
                kind: tuple(tensors[f"map_areas.{kind}.{index}"] for index in range(count))
                for kind, count in manifest.get("map_areas", {}).items()
            },
            description=manifest.get("description", ""),
            ego_from_exposure={
                name: tensors[key] for name in manifest["cameras"] if (key := f"ego_from_exposure.{name}") in tensors
            },
            missing=manifest.get("missing", {}),
            **stored(Scene, ""),
        )


def _reading(folder: Path) -> AbstractContextManager[None]:
    return reading(f"the scene {folder}", "Import its log again.", SafetensorError)


def _tensors(owner: object, prefix: str) -> dict[str, Tensor]:
    return {prefix + name: value for name, value in vars(owner).items() if isinstance(value, Tensor)}


def _save_depths(scene: Scene, folder: Path) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for camera, files in (scene.image.depths if isinstance(scene.image, FileImages) else {}).items():
        folder.mkdir(exist_ok=True)
        names[camera] = [f"{list(scene.cameras).index(camera)}-{frame:06d}.npy" for frame in range(len(files))]
        for file, name in zip(files, names[camera], strict=True):
            shutil.copyfile(file, folder / name)
    return names


def _save_image(scene: Scene, camera: str, frame: int, folder: Path) -> str:
    stem = folder / f"{list(scene.cameras).index(camera)}-{frame:06d}"
    if not isinstance(scene.image, FileImages):
        to_pil(scene.image(camera, frame)).save(stem.with_suffix(".png"))
        return f"{stem.name}.png"
    original = scene.image.files[camera][frame]
    with opened_image(original) as image:
        if isinstance(original, Path):  # a loose file has no checksum, and a damaged one must stop the import
            image.draft("L", (1, 1))  # a JPEG is read to its end, at a fraction of the work
            image.load()
        content = original.read_bytes()
    stem.with_suffix(original.suffix).write_bytes(content)
    return stem.name + original.suffix
