from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from PIL import Image

from reindrive.config.errors import UserError
from reindrive.media.alignment import Aligned
from reindrive.media.footage import Footage
from reindrive.media.tables import read_table


def picture(time_s, height=36, width=64):
    """Its left half tells the time, and its right half is light."""
    image = np.full((height, width, 3), 220, np.uint8)
    image[:, : width // 2] = 20 + round(150 * time_s)
    return image


def encode(path, codec="libx264", pixels="yuv420p", fps=10, size=(36, 64), audio=False, turn=0, frames=None, **more):
    with path.open("wb") as file, av.open(file, "w", **more) as container:
        sound = container.add_stream("aac", 8000, layout="mono") if audio else None
        stream = container.add_stream(codec, fps)
        stream.height, stream.width, stream.pix_fmt = *np.rot90(picture(0, *size), -turn).shape[:2], pixels
        if turn:
            stream.set_display_rotation(90 * turn)
        for image in frames or [picture(index / fps, *size) for index in range(fps)]:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.rot90(image, -turn).copy(), format="rgb24")))
        container.mux(stream.encode())
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 16000), np.float32), "fltp", "mono")
            silence.sample_rate = 8000
            container.mux(sound.encode(silence) + sound.encode())
    return path


def assert_shows(image, time_s, tolerance=6):
    assert abs(int(image[5, 5, 1]) - 20 - 150 * time_s) <= tolerance
    assert abs(int(image[5, -5, 1]) - 220) <= tolerance


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a: 100%d 車 é.MP4", {}),
        ("sound.mov", {"audio": True}),
        ("sound.mkv", {"audio": True}),
        ("a.webm", {"codec": "libvpx-vp9"}),
        ("a.gif", {"codec": "gif", "pixels": "gray"}),
        ("ten-bit.mp4", {"pixels": "yuv420p10le"}),
        ("grey.mkv", {"codec": "ffv1", "pixels": "gray"}),
        ("odd.mp4", {"pixels": "yuv444p", "size": (37, 65)}),
        ("left.mov", {"turn": 1}),
        ("upside-down.mp4", {"turn": 2}),
        ("right.mp4", {"turn": -1}),
    ],
)
def test_a_video_reads_as_a_player_shows_it(tmp_path, name, options):
    footage = Footage.open(encode(tmp_path / name, **options))
    assert (footage.height, footage.width) == options.get("size", (36, 64))
    np.testing.assert_allclose(footage.times_s, np.arange(10) / 10, atol=1e-3)
    for image, index in zip(footage.read([2, 2, 9]), [2, 2, 9], strict=True):
        assert_shows(image, index / 10)


def test_frames_are_in_order_of_their_numbers_whatever_their_depth(tmp_path):
    for number in range(1, 11):
        Image.fromarray(picture(number / 10)[..., 0].astype(np.uint16) * 257).save(tmp_path / f"f{number}.PNG")
    (tmp_path / "._f1.PNG").write_bytes(b"left by a Mac")
    for number, image in enumerate(Footage.open(tmp_path).read(range(10)), 1):
        assert_shows(image, number / 10, tolerance=1)


def test_a_photograph_is_turned_as_its_exif_says(tmp_path):
    exif = Image.Exif()
    exif[0x112] = 6
    Image.fromarray(np.rot90(picture(0))).save(tmp_path / "a.jpg", exif=exif)
    assert_shows(next(Footage.open(tmp_path / "a.jpg").read([0])), 0)


@pytest.mark.parametrize("order", [1, -1])
def test_sizes_and_rates_align_to_the_smallest_and_slowest(tmp_path, order):
    paths = [encode(tmp_path / "a.mp4", fps=30), encode(tmp_path / "b.mkv", fps=6, size=(72, 128))]
    both = Aligned.open(paths[::order])
    np.testing.assert_allclose(both.times_s, np.arange(6) / 6, atol=1e-3)
    for images, time_s in zip(both.read(both.times_s), both.times_s, strict=True):
        assert images.shape == (2, 36, 64, 3)
        assert_shows(images[0], time_s, 3), assert_shows(images[1], time_s, 3)


def test_frames_take_the_clock_of_a_video_as_long_or_else_need_a_rate(tmp_path):
    (tmp_path / "frames").mkdir()
    for number in range(5):
        Image.fromarray(picture(number / 5)).save(tmp_path / f"frames/{number}.png")
    assert Aligned.open([tmp_path / "frames", encode(tmp_path / "a.mp4", fps=5)]).times_s[-1] == pytest.approx(0.8)
    paths = [tmp_path / "frames", encode(tmp_path / "b.mp4", fps=20)]
    with pytest.raises(UserError, match=r"has 5, .* has 20.*--fps"):
        Aligned.open(paths)
    (images,) = Aligned.open(paths, fps=5).read(np.array([0.6]))
    assert_shows(images[0], 0.6), assert_shows(images[1], 0.6)


def test_another_aspect_ratio_is_refused_with_both_sizes(tmp_path):
    with pytest.raises(UserError, match=r"b\.mp4 is 64x48 and .*a\.mp4 is 64x36"):
        Aligned.open([encode(tmp_path / "a.mp4"), encode(tmp_path / "b.mp4", size=(48, 64))])


@pytest.mark.parametrize("harm", ["cut", "garbled", "empty", "text"])
@pytest.mark.parametrize("name", ["a.mp4", "fast.mp4", "a.mkv"])
def test_a_corrupt_file_is_an_error_even_where_no_frame_is_wanted(tmp_path, name, harm):
    frames = list(np.random.default_rng(0).integers(0, 256, (20, 36, 64, 3), np.uint8))
    path = tmp_path / name
    encode(path, frames=frames, fps=Fraction(10), options={"movflags": "frag_keyframe"} if name == "fast.mp4" else {})
    whole = path.read_bytes()
    half = len(whole) // 2
    garbled = whole[:half] + bytes(3000) + whole[half + 3000 :]
    path.write_bytes({"cut": whole[:half], "garbled": garbled, "empty": b"", "text": b"not a video\n" * 99}[harm])
    with pytest.raises(UserError, match=f"cannot read .*{name}"):
        list(Footage.open(path).read([0]))


def test_frames_of_two_sizes_are_refused(tmp_path):
    for number in (1, 2):
        Image.fromarray(picture(0, 36 * number)).save(tmp_path / f"{number}.png")
    with pytest.raises(UserError, match=r"2\.png: frame 1 is 64x72"):
        torch.stack(list(Footage.open(tmp_path).read([0, 1])))


@pytest.mark.parametrize("text", ['b,a\n"x, y",1\n', "\ufeff\r\nB; A ;\r\nx, y;1;\r\n;;\r\n", "a\tb\n1\tx, y"])
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    ((_, cells),) = read_table(tmp_path / "t.csv", ("a", "b"))
    assert (cells["a"], cells["b"]) == ("1", "x, y")
