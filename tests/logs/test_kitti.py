import os
import shutil

import pytest
import torch

from reindrive.config.errors import UserError
from reindrive.geometry import invert, transform
from reindrive.logs import open_scene
from reindrive.render import render_points
from reindrive.scene import Clip, Shot
from reindrive.scene.edits import Shift

DRIVE = "2011_09_26_drive_0001_sync"


@pytest.fixture
def short_day(data, tmp_path):
    """A writable copy of the drive's first three frames."""

    def later_frames(_, names):
        return [name for name in names if name[:10].isdecimal() and int(name[:10]) > 2]

    day = shutil.copytree(data / "kitti/2011_09_26", tmp_path / "day", ignore=later_frames)
    for path in [day, *day.rglob("*")]:
        path.chmod(0o700)
    return day


def test_the_drive_has_its_frames_and_tracks(kitti):
    assert (kitti.frames, list(kitti.cameras)) == (49, ["image_02"])
    assert sorted(actor.category for actor in kitti.actors) == ["car"] * 9 + ["cyclist", "tram"]
    assert kitti.world_from_ego[0, :3, 3].abs().max() == 0


def test_parked_cars_stand_still_in_the_world_for_the_whole_drive(kitti):
    assert kitti.world_from_ego[-1, :3, 3].norm() > 50
    for car in (actor for actor in kitti.actors if actor.category == "car"):
        assert car.present.all()
        assert car.world_from_box[0, :3, 3].dist(car.world_from_box[-1, :3, 3]) < 0.5


def test_the_render_lines_up_with_the_camera_at_the_papers_size(kitti):
    shot = Shot.of(kitti, Clip(49, 480, 832))
    rendering, recorded = render_points(kitti, shot), shot.recorded_video(kitti)
    covered = rendering.depth_m.isfinite()

    def psnr(down, right):
        moved = recorded.roll((down, right), (1, 2))
        return float(-10 * ((rendering.rgb[covered] / 255 - moved[covered] / 255) ** 2).mean().log10())

    aligned = psnr(0, 0)
    print(f"PSNR {aligned:.2f} dB on the {covered.float().mean():.1%} of pixels that points cover")
    assert aligned > 17.5
    assert all(psnr(*offset) < aligned - 0.3 for offset in [(0, 10), (0, -10), (6, 0), (-6, 0)])


def test_a_moved_car_leaves_no_ghost(kitti):
    """Whatever shows where a car stood must lie behind its box, or be the road."""
    shot = Shot.of(kitti, Clip(1, 480, 832), start=22)
    before = render_points(kitti, shot)
    for index, car in enumerate(kitti.actors):
        if car.category == "car":
            local = transform(invert(car.world_from_box[22]), kitti.static.xyz)
            left_behind = (local.abs() < car.size_m / 2).all(1) & (local[:, 2] > 0.3 - car.size_m[2] / 2)
            assert left_behind.sum() < 0.002 * len(car.points)
        was_car = before.actor == index
        if was_car.sum() > 2000:
            after = render_points(Shift(actor=car.id, up_m=100)(kitti, shot), shot)
            assert (after.depth_m[was_car] < before.depth_m[was_car] + 0.3).float().mean() < 0.03


def test_text_files_saved_on_windows_give_the_same_scene(short_day):
    clean = open_scene(short_day / DRIVE)
    for path in [*short_day.rglob("*.txt"), *short_day.rglob("*.xml")]:
        path.write_text(path.read_text() + "\n", "utf-8-sig", newline="\r\n")
    saved = open_scene(short_day)
    assert torch.equal(saved.static.xyz, clean.static.xyz)
    assert torch.equal(saved.times_s, clean.times_s)


@pytest.mark.parametrize(
    ("file", "bytes_kept"),
    [
        (f"{DRIVE}/velodyne_points/data/0000000001.bin", 1001),
        (f"{DRIVE}/velodyne_points/data/0000000001.bin", 0),
        (f"{DRIVE}/image_02/data/0000000001.jpg", 50_000),
        (f"{DRIVE}/image_02/timestamps.txt", 30),
        (f"{DRIVE}/oxts/data/0000000002.txt", 100),
        (f"{DRIVE}/oxts/data/0000000002.txt", None),
        (f"{DRIVE}/tracklet_labels.xml", 5000),
        ("calib_cam_to_cam.txt", 500),
        ("calib_velo_to_cam.txt", None),
    ],
)
def test_a_truncated_or_missing_file_is_named(short_day, file, bytes_kept):
    path = short_day / file
    path.unlink() if bytes_kept is None else os.truncate(path, bytes_kept)
    with pytest.raises(UserError, match=path.name):
        open_scene(short_day)


def test_a_gap_in_the_images_or_a_cut_off_lidar_is_named(short_day):
    (short_day / DRIVE / "velodyne_points/data/0000000002.bin").unlink()
    with pytest.raises(UserError, match="velodyne_points ends at frame 1"):
        open_scene(short_day)
    (short_day / DRIVE / "image_02/data/0000000001.jpg").unlink()
    with pytest.raises(UserError, match="no image for frame 1"):
        open_scene(short_day)


def test_a_drive_without_labels_is_static_and_says_so(short_day, capsys):
    (short_day / DRIVE / "tracklet_labels.xml").unlink()
    assert open_scene(short_day).actors == ()
    assert "the scene is static" in capsys.readouterr().err
