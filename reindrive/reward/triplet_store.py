"""Triplets on disk: a `datasets.DatasetDict` with `train` and `validation` splits, and `triplets.json`."""

from pathlib import Path
from typing import Any

from torch import Tensor

from reindrive.config.errors import reading
from reindrive.config.files import read_manifest, staged, write_manifest
from reindrive.media import png_bytes

RUNGS = ("recorded", "best", "middle", "worst")
"""The image columns, each better than the next. A set has any two or more of them."""
Row = dict[str, Any]


def row_of(track: str, frame: int, **crops: Tensor) -> Row:
    return {"track": track, "frame": frame} | {rung: {"bytes": png_bytes(c), "path": None} for rung, c in crops.items()}


def save_part(path: Path, rows: list[Row]) -> None:
    """The rows of one source, kept until all sources are done."""
    from pyarrow import Table, parquet

    with staged(path) as new:
        parquet.write_table(Table.from_pylist(rows), new)


def load_part(path: Path) -> list[Row]:
    from pyarrow import parquet

    with reading(path, "Delete it, and it will be made again."):
        return list(parquet.read_table(path).to_pylist())


def save_triplets(folder: Path, splits: dict[str, list[dict[str, Any]]], manifest: dict[str, Any]) -> None:
    """Each row has `scene`, `track`, `frame` and an encoded image per rung."""
    from datasets import Dataset, DatasetDict, Features, Image, Value

    images = {rung: Image() for rung in RUNGS if rung in splits["train"][0]}
    features = Features({"scene": Value("string"), "track": Value("string"), "frame": Value("int32"), **images})
    with staged(folder) as new:
        DatasetDict({name: Dataset.from_list(rows, features) for name, rows in splits.items()}).save_to_disk(str(new))
        write_manifest(new, "triplets", manifest)


def load_triplets(folder: Path) -> tuple[Any, dict[str, Any]]:
    """The DatasetDict and the manifest."""
    from datasets import load_from_disk

    manifest = read_manifest(folder, "triplets")
    with reading(f"the triplets {folder}", "Build them again with `reindrive triplets`."):
        return load_from_disk(str(folder.resolve())), manifest
