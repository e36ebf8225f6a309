"""A scene on disk: `scene.json`, `tensors.safetensors` and `images/`."""

import shutil
from contextlib import AbstractContextManager
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from reindrive.config.errors import reading
from reindrive.config.files import read_manifest, require_empty, staged, write_manifest
from reindrive.geometry import Camera
from reindrive.media import to_pil
from reindrive.scene.scene import Actor, FileImages, Points, Scene


def is_stored_scene(folder: Path) -> bool:
    return (folder / "scene.json").is_file()


def stored_frames(folder: Path) -> int:
    with _reading(folder), safe_open(folder / "tensors.safetensors", "pt") as tensors:
        return len(tensors.get_tensor("times_s"))


def save_scene(scene: Scene, folder: Path) -> None:
    require_empty(folder)
    tensors = _tensors(scene, "") | _tensors(scene.static, "static.")
    tensors |= {f"map_lines.{index}": line for index, line in enumerate(scene.map_lines)}
    for index, actor in enumerate(scene.actors):
        tensors |= _tensors(actor, f"actors.{index}.") | _tensors(actor.points, f"actors.{index}.points.")
    with staged(folder) as new:
        (new / "images").mkdir(parents=True)
        save_file({key: tensor.contiguous().clone() for key, tensor in tensors.items()}, new / "tensors.safetensors")
        manifest = {
            "source": scene.source,
            "cameras": {
                name: vars(camera) | {"ego_from_camera": camera.ego_from_camera.tolist()}
                for name, camera in scene.cameras.items()
            },
            "actors": [{"id": actor.id, "category": actor.category} for actor in scene.actors],
            "map_lines": len(scene.map_lines),
            "images": {
                name: [_save_image(scene, name, frame, new / "images") for frame in range(scene.frames)]
                for name in scene.cameras
            },
        }
        write_manifest(new, "scene", manifest)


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
                {name: [folder / "images" / file for file in files] for name, files in manifest["images"].items()}
            ),
            static=Points(**stored(Points, "static.")),
            map_lines=tuple(tensors[f"map_lines.{index}"] for index in range(manifest["map_lines"])),
            **stored(Scene, ""),
        )


def _reading(folder: Path) -> AbstractContextManager[None]:
    return reading(f"the scene {folder}", "Import its log again.", SafetensorError)


def _tensors(owner: object, prefix: str) -> dict[str, Tensor]:
    return {prefix + name: value for name, value in vars(owner).items() if isinstance(value, Tensor)}


def _save_image(scene: Scene, camera: str, frame: int, folder: Path) -> str:
    stem = folder / f"{list(scene.cameras).index(camera)}-{frame:06d}"
    image = scene.image(camera, frame)  # decoded even when it is copied, so that a damaged file stops the import
    if isinstance(scene.image, FileImages):
        original = scene.image.paths[camera][frame]
        return shutil.copyfile(original, stem.with_suffix(original.suffix)).name
    to_pil(image).save(stem.with_suffix(".png"))
    return f"{stem.name}.png"
