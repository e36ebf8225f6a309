"""Bundled files, versioned manifests and writes that are whole or absent."""

import errno
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from rich.filesize import decimal
from safetensors import SafetensorError

from reindrive.config.errors import UserError, reading, unknown

PACKAGE = Path(__file__).parents[1]
WEIGHTS = PACKAGE / "weights"
# A wheel holds configs/ inside the package; a checkout holds it beside.
CONFIGS = PACKAGE / "configs" if (PACKAGE / "configs").is_dir() else PACKAGE.parent / "configs"

LOCK, SCRATCH = ".lock", ".partial-"
DIGEST_PIECES, PIECE_BYTES = 256, 2**14
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
FORMAT_VERSIONS = {
    "scene": 1,
    "triplets": 1,
    "judge": 1,
    "checkpoint": 1,
    "completion": 1,
    "labels": 1,
    "latents": 1,
    "traffic": 1,
    "reconstruction": 1,
    "takes": 1,
    "difference": 1,
    "layouts": 1,
    "surround": 1,
    "origin": 1,
}


def find_config(name_or_file: str, folder: str, kind: str) -> Path:
    """The user's YAML file, or the shipped one of that name in `configs/folder`."""
    path = Path(name_or_file).expanduser()
    shipped = {file.stem: file for file in sorted((CONFIGS / folder).glob("*.yaml"))}
    if path.is_file():
        return path
    if name_or_file.lower() in shipped:
        return shipped[name_or_file.lower()]
    if path.suffix or not shipped:
        raise UserError(f"{kind} {path} does not exist; check the path.")
    raise UserError(unknown(kind, name_or_file, shipped) + " Or give the path of a YAML file.")


def find_weights(name: str, kind: str) -> str:
    """The folder of the bundled `kind` of that name; any other name or path comes back as it is."""
    bundled = {folder.name: str(folder) for folder in (WEIGHTS / kind).glob("*")}
    return bundled.get(name, str(Path(name).expanduser()))


def portable_name(source: str, kind: str) -> str:
    """The reverse of `find_weights`, for a name that is stored and read on another machine."""
    return Path(source).name if Path(source).parent == (WEIGHTS / kind).resolve() else source


def digest_of(source: str | Path) -> str:
    """A quick fingerprint of a file, or of a folder's tensor files, or else of the name and any listing."""
    root = Path(source)
    inside = sorted(p for p in root.rglob("[!.]*") if p.is_file() and root / "checkpoints" not in p.parents)
    files = [root] if root.is_file() else [path for path in inside if path.suffix == ".safetensors"]
    listing = [(path.relative_to(root).as_posix(), path.stat().st_size) for path in inside]
    fingerprint = hashlib.sha256(b"" if files else repr((str(source), listing)).encode())
    for path in files:
        with path.open("rb") as file:
            # Pieces from all over, since a fine-tuning or another log may leave any one stretch as it was.
            for start in range(0, size := path.stat().st_size, max(size // DIGEST_PIECES, PIECE_BYTES)):
                file.seek(start)
                fingerprint.update(file.read(PIECE_BYTES))
    return fingerprint.hexdigest()[:14]


def write_manifest(folder: Path, kind: str, content: dict[str, Any]) -> None:
    write_text(folder / f"{kind}.json", json.dumps({"format_version": FORMAT_VERSIONS[kind], **content}, indent=1))


def read_manifest(folder: Path, kind: str) -> dict[str, Any]:
    path = folder / f"{kind}.json"
    with reading(path, f"Give the folder of a stored {kind}."):
        content: dict[str, Any] = json.loads(path.read_bytes())
        version = content.pop("format_version")
    if version != FORMAT_VERSIONS[kind]:
        raise UserError(f"{path} has format version {version}, which this reindrive cannot read; upgrade reindrive.")
    return content


def make_folder(folder: Path) -> Path:
    try:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot create the folder {folder}: {error.strerror}. Choose another --output.") from error
    return folder


class WriteError(UserError):
    """The disk has no room."""


@contextmanager
def writing(target: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError) as error:
        # Safetensors and Arrow pass on the system's message without its number.
        if not (reason := next((text for text in map(os.strerror, NO_ROOM) if text in str(error)), None)):
            raise
        raise WriteError(f"cannot write {target}: {reason}. Nothing was overwritten; free some space.") from error


def require_space(folder: Path, needed_bytes: float, what: str) -> None:
    disk = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if needed_bytes > (free := shutil.disk_usage(disk).free):
        raise UserError(
            f"{what} need {decimal(int(needed_bytes))}, and the disk of {folder} has {decimal(free)} free; "
            "free some, or choose another --output."
        )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes out of `folder`. The system frees the lock when this one dies, however it dies."""
    lock = FileLock(make_folder(folder) / LOCK, blocking=False, is_singleton=True)
    try:
        with writing(folder):
            lock.acquire()
    except Timeout:
        raise UserError(f"another run is using {folder}; wait for it, or choose another --output.") from None
    try:
        yield
    finally:
        lock.release()


def contents(folder: Path) -> set[str]:
    """The names in a folder, without our lock and what a killed write left."""
    return {entry.name for entry in folder.iterdir() if entry.name != LOCK and not entry.name.startswith(SCRATCH)}


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a scratch path to fill with a file or folder, which takes the place of `target` only on success."""
    target = target.resolve()
    with writing(target), tempfile.TemporaryDirectory(dir=make_folder(target.parent), prefix=SCRATCH) as scratch:
        new = Path(scratch) / target.name
        yield new
        if target.is_dir() and not new.is_dir():
            raise UserError(f"{target} is a folder, where a file should go; choose another --output.")
        if new.is_dir() and target.exists():
            shutil.move(target, Path(scratch) / f"{target.name}.replaced")
        new.replace(target)


def write_text(path: Path, text: str) -> None:
    with staged(path) as new:
        new.write_text(text, encoding="utf-8")


def require_empty(folder: Path) -> None:
    """Refuse an output folder that holds anything, since writing would replace it."""
    if folder.exists() and (folder.is_file() or contents(folder)):
        raise UserError(f"{folder} already exists and is not empty. Choose another --output, or delete it first.")
