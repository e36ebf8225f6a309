"""Footage as people have it: a video, a folder of frames or one image, read a frame at a time."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reindrive.config.errors import Problems, UserError, reading

IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff"})
VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".mkv", ".webm", ".gif", ".avi", ".ts", ".mpg"})
FORMATS = "mov,matroska,gif,avi,mpegts,mpeg,image2,mjpeg,png_pipe,jpeg_pipe,webp_pipe,bmp_pipe,tiff_pipe"
"""FFmpeg would also play text files, and follow playlists to other files and hosts."""
HDR_TRANSFERS = {16: "HDR (PQ)", 18: "HDR (HLG)"}
"""By their codes in ITU-T H.273."""
FIX = "Give a whole video (mp4, mov, mkv, webm, gif), an image or a folder of frames."


@dataclass(frozen=True, eq=False)
class Footage:
    path: Path
    height: int
    width: int
    """Both as displayed: after rotation, and with square pixels."""
    times_s: np.ndarray
    """When each frame starts, from 0. Images have no clock, and count one frame a second until they are given one."""
    images: tuple[Path, ...] = ()
    """Empty for a video."""
    dynamic_range: str = "SDR"

    @staticmethod
    def open(name: str | Path) -> "Footage":
        path = Path(name).expanduser()
        if not path.exists():
            raise UserError(f"{path} does not exist; check the path.")
        images = files_in(path, IMAGE_SUFFIXES) if path.is_dir() else [path] * (path.suffix.lower() in IMAGE_SUFFIXES)
        if path.is_dir() and not images:
            raise UserError(f"{path} holds no frames ({', '.join(sorted(IMAGE_SUFFIXES))}). {FIX}")
        first, dynamic_range = _first_image(images[0] if images else path)
        times_s = np.arange(len(images)) * 1.0 if images else _times(path)
        return Footage(path, first.shape[0], first.shape[1], times_s, tuple(images), dynamic_range)

    def __len__(self) -> int:
        return len(self.times_s)

    @property
    def interval_s(self) -> float:
        """The mean time between frames."""
        return float(self.times_s[-1]) / max(len(self) - 1, 1)

    def nearest(self, times_s: np.ndarray) -> np.ndarray:
        """The index of the frame nearest to each time. One that is held for longer than most counts until its end."""
        gaps_s = np.diff(self.times_s)
        usual_s = np.median(gaps_s) if len(gaps_s) else 0
        return np.searchsorted(self.times_s[1:] - np.minimum(gaps_s, usual_s) / 2, times_s - 1e-6)

    def read(self, indices: Iterable[int]) -> Iterator[Tensor]:
        """The frames at rising `indices`. The others are decoded too, so that damage anywhere in a file is an error."""
        wanted, count = np.bincount(np.fromiter(indices, int), minlength=len(self)), 0
        for count, (file, frame, stream) in enumerate(_decoded(self.images or (self.path,)), 1):
            if count <= len(self) and wanted[count - 1]:
                image = _displayed(frame, stream)
                if image.shape[:2] != (self.height, self.width):
                    sizes = f"{image.shape[1]}x{image.shape[0]}, and the first is {self.width}x{self.height}"
                    raise UserError(f"{file}: frame {count - 1} is {sizes}; give frames of one size.")
                yield from [image] * wanted[count - 1]
        if count < len(self):
            raise UserError(f"cannot read {self.path}: only {count} of its {len(self)} frames decode. {FIX}")


def open_all(names: Iterable[str | Path]) -> list[Footage]:
    """Having named all those that cannot be read."""
    problems, clips = Problems(), []
    for name in names:
        with problems.at():
            clips.append(Footage.open(name))
    problems.raise_any()
    return clips


def files_in(folder: Path, suffixes: frozenset[str]) -> list[Path]:
    """Visible files, with numbers in order of value: 2.png comes before 10.png."""
    with reading(folder, FIX):
        files = [file for file in folder.iterdir() if file.suffix.lower() in suffixes and file.name[0] != "."]
    return sorted(files, key=lambda file: (_natural(file.stem), file.name))


def spread(count: int, wanted: int) -> np.ndarray:
    """Up to `wanted` of `count` indices: the middle of each of as many equal parts."""
    wanted = min(wanted, count)
    return ((np.arange(wanted) + 0.5) * count / wanted).astype(int)


def _natural(name: str) -> list[int | str]:
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", name.casefold()))]


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    import av

    # As a file object, since FFmpeg reads `a:b.mp4` as a protocol and `%d` as a pattern.
    with (
        reading(path, FIX, av.FFmpegError),
        path.open("rb") as file,
        av.open(file, container_options={"format_whitelist": FORMATS}, metadata_errors="ignore") as container,
    ):
        stream: Any = container.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise ValueError("it has no video track that can be decoded")
        if stream.codec_context.name != "tiff":  # which would count any tag that it does not know as damage
            stream.codec_context.options = {"err_detect": "explode"}  # a decoder otherwise paints over damage
        yield container, stream


def _decoded(files: Iterable[Path]) -> Iterator[tuple[Path, Any, Any]]:
    for file in files:
        with _opened(file) as (container, stream):
            for frame in container.decode(stream):
                if frame.is_corrupt:
                    raise ValueError("a frame is damaged")
                yield file, frame, stream


def _first_image(path: Path) -> tuple[Tensor, str]:
    """With its dynamic range."""
    for _, frame, stream in _decoded([path]):
        return _displayed(frame, stream), HDR_TRANSFERS.get(stream.codec_context.color_trc, "SDR")
    raise UserError(f"cannot read {path}: it has no frames. {FIX}")


def _displayed(frame: Any, stream: Any) -> Tensor:
    width = round(frame.width * (stream.sample_aspect_ratio or 1))
    image = frame.to_ndarray(format="rgb24", width=width, height=frame.height)
    # The matrix, since the angle alone reads a mirrored picture as upside down. It sends x, y to ax + cy, bx + dy.
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
        image, across, down = (image.swapaxes(0, 1), c, b) if abs(b) > abs(a) else (image, a, d)
        image = image[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
    return torch.from_numpy(image.copy())


def _times(path: Path) -> np.ndarray:
    """From the packets alone. A file that ends before its header says it does was cut short."""
    with _opened(path) as (container, stream):
        if container.format.name == "gif" and not path.read_bytes().rstrip(b"\0\r\n").endswith(b"\0;"):
            raise ValueError("it is cut short")  # a GIF has a closing mark, and no length in its header
        stamps, count, end_s = [], 0, 0.0
        for packet in container.demux():
            stamp = packet.dts if packet.pts is None else packet.pts
            if not packet.size or stamp is None:
                continue
            end_s = max(end_s, float((stamp + (packet.duration or 0)) * packet.time_base))
            if packet.stream is stream:
                if packet.is_corrupt:
                    raise ValueError("it is damaged or cut short")
                count += 1
                stamps += [] if packet.is_discard else [stamp]
        if not stamps:
            raise ValueError("its frames have no times")
        times_s = (np.sort(stamps) - min(stamps)) * float(stream.time_base)
        slack_s = 0.1 + 2 * float(np.diff(times_s).max(initial=0))
        if end_s + slack_s < (container.duration or 0) / 1e6 and count != stream.frames:
            raise ValueError(f"it is cut short, at {end_s:.1f} s of {container.duration / 1e6:.1f} s")
        return times_s
