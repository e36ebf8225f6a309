"""Images and videos. In memory an image is uint8 [H, W, 3] and a video uint8 [T, H, W, 3]."""

from reindrive.media.files import (
    fit_image,
    from_pil,
    h264_copy,
    jpeg_bytes,
    png_bytes,
    read_image,
    read_video,
    resized,
    to_pil,
    video_bytes,
    write_video,
)

__all__ = [
    "fit_image",
    "from_pil",
    "h264_copy",
    "jpeg_bytes",
    "png_bytes",
    "read_image",
    "read_video",
    "resized",
    "to_pil",
    "video_bytes",
    "write_video",
]
