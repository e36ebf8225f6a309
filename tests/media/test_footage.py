from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from reindrive.config.errors import UserError
from reindrive.media.alignment import Aligned
from reindrive.media.footage import Footage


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


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photograph_is_turned_and_mirrored_as_its_exif_says(tmp_path, orientation):
    exif, image = Image.Exif(), picture(0)
    exif[0x112], image[:16, :16] = orientation, 120
    Image.fromarray(image).save(tmp_path / "a.jpg", exif=exif)
    shown = np.array(ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg")))
    np.testing.assert_allclose(next(Footage.open(tmp_path / "a.jpg").read([0])), shown, atol=4)


def test_a_tiff_may_have_any_tags_but_must_be_whole(tmp_path):
    Image.fromarray(picture(0)).save(path := tmp_path / "a.tif", tiffinfo={0x112: 1, 50000: "a scanner's own"})
    assert_shows(next(Footage.open(path).read([0])), 0)
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(UserError, match="cannot read"):
        Footage.open(path)


def gif(path, times_s, delays_ms):
    first, *rest = (Image.fromarray(picture(time_s)) for time_s in times_s)
    first.save(path, save_all=True, append_images=rest, duration=delays_ms)
    return path


def test_a_gif_that_is_cut_anywhere_is_an_error(tmp_path):
    whole = gif(path := tmp_path / "a.gif", np.arange(10) / 10, 100).read_bytes()
    for end in range(len(whole) // 2, len(whole), 17):
        path.write_bytes(whole[:end])
        with pytest.raises(UserError, match="cannot read"):
            list(Footage.open(path).read([0]))


def assert_in_step(videos, count):
    assert len(videos.times_s) == count
    for images in videos.read(videos.times_s):
        assert np.ptp(images[:, 5, 5, 1].numpy()) <= 3


def test_a_gif_stays_in_step_with_its_video_though_its_delays_are_rounded(tmp_path):
    paths = [gif(tmp_path / "a.gif", np.arange(30) / 30, 1000 // 30), encode(tmp_path / "a.mp4", fps=30)]
    assert_in_step(Aligned.open(paths), 30)


def test_a_held_frame_counts_until_the_next_one(tmp_path):
    held = gif(tmp_path / "a.gif", [0, 0.6, 0.7, 0.8, 0.9], [600, 100, 100, 100, 100])
    assert Footage.open(held).nearest(np.array([0, 0.4, 0.54, 0.56, 0.74, 0.76])).tolist() == [0, 0, 0, 1, 2, 3]


def test_equally_slow_clocks_align_alike_in_either_order(tmp_path):
    paths = [gif(tmp_path / f"{ms}.gif", [0, 0.5, 1], [ms, 400 - ms, 200]) for ms in (100, 300)]
    assert Aligned.open(paths).times_s.tolist() == Aligned.open(paths[::-1]).times_s.tolist()


def test_as_many_frames_at_another_rate_are_paired_only_as_the_user_says(tmp_path):
    frames = [picture(index / 16) for index in range(16)]
    paths = [encode(tmp_path / f"{fps}.mp4", fps=fps, frames=frames) for fps in (16, 8)]
    with pytest.raises(UserError, match=r"both have 16 frames, at 16 and 8 a second.*--align frames"):
        Aligned.open(paths)
    assert_in_step(Aligned.open(paths, align="frames"), 16)
    by_time = Aligned.open(paths, align="time")
    assert (len(by_time.times_s), by_time.left_over_s) == (8, pytest.approx(1))


@pytest.mark.parametrize("order", [1, -1])
def test_sizes_and_rates_align_to_the_smallest_and_slowest(tmp_path, order):
    paths = [encode(tmp_path / "a.mp4", fps=30), encode(tmp_path / "b.mkv", fps=6, size=(72, 128))]
    both = Aligned.open(paths[::order])
    np.testing.assert_allclose(both.times_s, np.arange(6) / 6, atol=1e-3)
    assert both.left_over_s < 0.01
    for images, time_s in zip(both.read(both.times_s), both.times_s, strict=True):
        assert images.shape == (2, 36, 64, 3)
        assert_shows(images[0], time_s, 3), assert_shows(images[1], time_s, 3)


def test_frames_take_the_clock_of_a_video_as_long_or_else_need_a_rate(tmp_path):
    (tmp_path / "frames").mkdir()
    for number in range(5):
        Image.fromarray(picture(number / 5)).save(tmp_path / f"frames/{number}.png")
    assert Aligned.open([tmp_path / "frames", encode(tmp_path / "a.mp4", fps=5)]).times_s[-1] == pytest.approx(0.8)
    assert Aligned.open([tmp_path / "frames"] * 2).times_s[-1] == pytest.approx(0.4)
    with pytest.raises(UserError, match=r"has 5, .* has 6"):  # one frame may be missing anywhere
        Aligned.open([tmp_path / "frames", encode(tmp_path / "c.mp4", fps=6)])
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


@pytest.mark.parametrize(("transfer", "name"), [(16, "PQ"), (18, "HLG")])
def test_hdr_is_compared_only_with_hdr(tmp_path, transfer, name):
    with av.open(hdr := tmp_path / "hdr.mp4", "w") as container:
        stream = container.add_stream("libx264", 10, width=64, height=36, pix_fmt="yuv420p10le")
        stream.codec_context.color_trc = transfer
        for index in range(10):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture(index / 10), format="rgb24")))
        container.mux(stream.encode())
    assert len(Aligned.open([hdr, hdr]).times_s) == 10
    with pytest.raises(UserError, match=rf"hdr\.mp4 is HDR \({name}\)"):
        Aligned.open([encode(tmp_path / "plain.mp4"), hdr])
