"""The output folder of `generate`, which holds videos of one set of settings only.

labels.json         the settings that every video shares
NAME.mp4            written last, so that a video is whole, with its labels, or absent
labels/NAME.json    its labels, and the fingerprints of its scenario and of the video
images/NAME/        its frames, which coco.json names
coco.json
v1.0-generated/     nuScenes tables, from a surround-view model
"""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from torch import Tensor

from reindrive.config.errors import UserError, reading
from reindrive.config.files import FORMAT_VERSIONS, SCRATCH, read_manifest, staged, write_manifest, write_text
from reindrive.data_builders.cases import Plan
from reindrive.generate.nuscenes import VERSION, write_nuscenes
from reindrive.generate.records import Record, image_name, write_coco
from reindrive.media import to_pil, write_video

MANIFEST, COCO = "labels.json", "coco.json"


class VideoFolder:
    def __init__(self, path: Path, settings: dict[str, Any]) -> None:
        self.path, self.settings = path, settings

    def video(self, name: str) -> Path:
        return self.path / f"{name}.mp4"

    def labels(self, name: str) -> Path:
        return self.path / "labels" / f"{name}.json"

    def names(self) -> list[str]:
        """Of the videos that `generate` wrote here."""
        return sorted(path.stem for path in self.path.glob("labels/[!.]*.json")) if holds_generated(self.path) else []

    def check(self, plans: Sequence[Plan], overwrite: bool) -> None:
        """Refuse to replace files that `generate` did not write, or to mix videos of different settings."""
        ours = set(self.names())
        shared = (MANIFEST, COCO, VERSION, "labels", "images")
        claimed = [] if holds_generated(self.path) else [self.path / name for name in shared]
        claimed += [self.video(plan.scenario.name) for plan in plans if plan.scenario.name not in ours]
        if foreign := [path for path in claimed if path.exists()]:
            raise UserError(f"{foreign[0]} exists, and generate did not write it; choose another --output.")
        if (changes := self._changes()) and not overwrite:
            fix = "Choose another --output, or add --overwrite true to delete them."
            raise UserError("\n".join([f"{self.path} holds videos made with other settings:", *changes, fix]))

    def is_finished(self, plan: Plan) -> bool:
        name = plan.scenario.name
        if not (self.video(name).is_file() and self.labels(name).is_file()):
            return False
        record = self._record(name)
        return (
            record.get("settings") == self.settings
            and record.get("fingerprints") == _fingerprints(plan, self.video(name))
            and all((self.path / frame["image"]).is_file() for frame in record.get("frames", []))
        )

    def begin(self, stale: Sequence[str]) -> None:
        """Delete the `stale` videos and any of other settings, so that a run that stops leaves no mixture."""
        for left_by_a_kill in [*self.path.glob(f"{SCRATCH}*"), *self.path.glob(f"images/{SCRATCH}*")]:
            shutil.rmtree(left_by_a_kill, ignore_errors=True)
        (self.path / COCO).unlink(missing_ok=True)
        shutil.rmtree(self.path / VERSION, ignore_errors=True)
        for name in self.names() if self._changes() else set(self.names()) & set(stale):
            self.video(name).unlink(missing_ok=True)
            shutil.rmtree((self.path / image_name(name, 0)).parent, ignore_errors=True)
            self.labels(name).unlink()
        write_manifest(self.path, "labels", {"settings": self.settings})

    def write(self, plan: Plan, video: Tensor, fps: float, record: Record) -> None:
        name = plan.scenario.name
        if "frames" in record:
            with staged((self.path / image_name(name, 0)).parent) as images:
                images.mkdir()
                for frame, image in zip(record["frames"], video, strict=True):
                    to_pil(image).save(images / Path(frame["image"]).name, quality=95, subsampling=0)
        with staged(self.video(name)) as new:
            write_video(new, video, fps)
            head = {"format_version": FORMAT_VERSIONS["labels"], "name": name, "video": new.name, "fps": fps}
            made = {"settings": self.settings, "fingerprints": _fingerprints(plan, new)}
            write_text(self.labels(name), json.dumps(head | made | record))

    def write_coco(self, names: Sequence[str]) -> Path:
        def labelled() -> Iterator[Record]:
            return (record for record in map(self._record, names) if "frames" in record)

        write_coco(self.path / COCO, labelled)
        return self.path / COCO

    def write_nuscenes(self, families: Sequence[Sequence[Plan]]) -> Path:
        return write_nuscenes(self.path, ([self._record(plan.scenario.name) for plan in own] for own in families))

    def _changes(self) -> list[str]:
        before = read_manifest(self.path, "labels")["settings"] if self.names() else self.settings
        keys = [key for key in self.settings | before if before.get(key) != self.settings.get(key)]
        return [f"  {key}: {before.get(key)} -> {self.settings.get(key)}" for key in keys]

    def _record(self, name: str) -> Record:
        with reading(self.labels(name), f"Delete it and {self.video(name).name} to generate them again."):
            return dict(json.loads(self.labels(name).read_bytes()))


def holds_generated(folder: Path) -> bool:
    """A user's own file may be called labels.json too."""
    with suppress(OSError, ValueError, TypeError):
        return set(json.loads((folder / MANIFEST).read_bytes())) >= {"format_version", "settings"}
    return False


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:14]


def _fingerprints(plan: Plan, video: Path) -> dict[str, str]:
    return {"scenario": plan.fingerprint, "video": digest_file(video)}
