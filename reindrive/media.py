"""Image and video files. In memory an image is uint8 [H, W, 3] and a video uint8 [T, H, W, 3]."""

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


def write_video(path: Path, video: Tensor, fps: float, lossless: bool = False) -> None:
    """Write H.264. The lossless form keeps RGB exactly, which sparse points need, but browsers do not play it."""
    import av

    with staged(path) as new, av.open(new, "w", format="mp4") as container:
        rate = Fraction(fps).limit_denominator(100)
        if lossless:
            stream = container.add_stream("libx264rgb", rate, {"crf": "0", "preset": "veryfast"})
        else:
            stream = container.add_stream("libx264", rate, {"crf": "14", "preset": "veryfast"})
        assert isinstance(stream, av.VideoStream)
        stream.height, stream.width = video.shape[1:3]
        stream.pix_fmt = "rgb24" if lossless else "yuv420p"
        for image in video.cpu().contiguous().numpy():
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode())


def read_video(path: Path) -> Tensor:
    import av

    with reading(path, "Give a video file.", av.FFmpegError), av.open(path) as container:
        return torch.from_numpy(np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]))
