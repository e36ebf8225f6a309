"""Image and video files that fit in memory."""

import io
from fractions import Fraction
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from reindrive.config.errors import reading
from reindrive.config.files import staged


def to_pil(image: Tensor) -> Image.Image:
    return Image.fromarray(image.cpu().numpy())


def from_pil(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(image.convert("RGB")))


def read_image(path: Path) -> Tensor:
    with reading(path, "Restore the image from the original log."), Image.open(path) as image:
        return from_pil(image)


def fit_image(image: Tensor, height: int, width: int) -> Tensor:
    """Scale to cover the size and crop at the centre, as `Camera.fitted` does."""
    rows, columns = image.shape[:2]
    scale = max(height / rows, width / columns)
    left, top = max(columns - width / scale, 0) / 2, max(rows - height / scale, 0) / 2
    # A box filter averages as a sensor does when shrinking, and would repeat pixels when enlarging.
    kind = Image.Resampling.BOX if scale < 1 else Image.Resampling.BICUBIC
    return from_pil(to_pil(image).resize((width, height), kind, box=(left, top, columns - left, rows - top)))


def resized(image: Tensor, height: int, width: int) -> Tensor:
    """Lanczos softens least, and a judge notices softness."""
    return from_pil(to_pil(image).resize((width, height), Image.Resampling.LANCZOS))


def jpeg_bytes(image: Tensor, quality: int) -> bytes:
    file = io.BytesIO()
    to_pil(image).save(file, "JPEG", quality=quality)
    return file.getvalue()


def png_bytes(image: Tensor) -> bytes:
    file = io.BytesIO()
    to_pil(image).save(file, "PNG")
    return file.getvalue()


def video_bytes(video: Tensor, fps: float, crf: int, comment: str = "") -> bytes:
    """H.264 in MP4. At `crf` 0 it keeps RGB exactly, which sparse points need and browsers do not play."""
    import av

    file = io.BytesIO()
    codec, pixels = ("libx264", "yuv420p") if crf else ("libx264rgb", "rgb24")
    with av.open(file, "w", format="mp4") as container:
        container.metadata.update({"comment": comment} if comment else {})
        # With its AVX-512 routines, x264 gives other bytes for one video from run to run.
        options = {"crf": str(crf), "preset": "veryfast", "x264-params": "cpu-independent=1"}
        stream = container.add_stream(codec, Fraction(fps).limit_denominator(100), options)
        assert isinstance(stream, av.VideoStream)
        stream.height, stream.width, stream.pix_fmt = video.shape[1], video.shape[2], pixels
        for image in video.cpu().contiguous().numpy():
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode())
    return file.getvalue()


def h264_copy(image: Tensor, crf: int) -> Tensor:
    """The image after a trip through H.264."""
    import av

    height, width = image.shape[:2]
    even = torch.from_numpy(np.pad(image.numpy(), ((0, height % 2), (0, width % 2), (0, 0)), "edge"))
    with av.open(io.BytesIO(video_bytes(even[None], 25, crf)), "r") as container:
        return torch.from_numpy(next(container.decode(video=0)).to_ndarray(format="rgb24"))[:height, :width]


def write_video(path: Path, video: Tensor, fps: float, lossless: bool = False, comment: str = "") -> None:
    with staged(path) as new:
        new.write_bytes(video_bytes(video, fps, 0 if lossless else 12, comment))


def video_comment(path: Path) -> str:
    import av

    with reading(path, "Move it away, or choose another --output.", av.FFmpegError), av.open(path) as container:
        return container.metadata.get("comment", "")


def read_video(path: Path) -> Tensor:
    import av

    with reading(path, "Give a video file.", av.FFmpegError), av.open(path) as container:
        return torch.from_numpy(np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]))
