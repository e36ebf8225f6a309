import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from reindrive.config.errors import UserError
from reindrive.logs import count_frames, expand_sources, importing, open_scene, scene_digest
from reindrive.scene import Points
from reindrive.scene.storage import save_scene

V1 = "segment-123_000_020_with_camera_labels.tfrecord"


def names(result, kept):
    return [Path(scene["scene"]).name for scene in json.loads(result.out)["scenes"] if scene["kept"] == kept]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_bad_log_is_reported_and_the_rest_are_imported_once(cli, plain, waymo, nuscenes, assert_same_scene, workers):
    logs = plain.parent
    shutil.move(nuscenes, logs / "nuscenes")
    whole = (waymo / V1).read_bytes()
    (logs / V1).write_bytes(whole[:-100])
    command = ("import", logs, "--output", logs / "scenes", "--workers", workers, "--json")
    message = cli(*command, code=2).err
    assert "1 failed, and 3 are in" in message and f"{V1}: record 2" in message
    assert sorted(path.name for path in (logs / "scenes").iterdir()) == ["drive", "scene-0001", "scene-0002"]
    (logs / V1).write_bytes(whole)
    resumed = cli(*command)
    assert (names(resumed, kept=True), names(resumed, kept=False)) == (
        ["drive", "scene-0001", "scene-0002"],
        ["123_000_020"],
    )
    assert_same_scene(open_scene(logs / "scenes/drive"), open_scene(plain))


def test_an_unforeseen_failure_or_unreadable_tables_stop_no_other_log(cli, plain, nuscenes, waymo, monkeypatch):
    def save(scene, *arguments):
        if scene.source == "far":
            raise MemoryError("no room")
        real(scene, *arguments)

    real = importing.save_scene
    monkeypatch.setattr(importing, "save_scene", save)
    (nuscenes / "v1.0-mini/ego_pose.json").write_text("[{")
    message = cli("import", nuscenes, waymo / "far.tfrecord", plain, "--output", "out", "--workers", 0, code=2).err
    assert "2 failed, and 1 are in" in message and "far: MemoryError: no room" in message and "ego_pose.json" in message
    assert open_scene("out/drive").frames == 3


def test_a_scene_is_kept_only_while_its_log_is_unchanged(cli, plain, tmp_path):
    cli("import", plain, "--output", "out")
    stored = (tmp_path / "out/tensors.safetensors").read_bytes()
    moved = plain.rename(tmp_path / "elsewhere")
    assert json.loads(cli("import", moved, "--output", "out", "--json").out)["kept"]
    (moved / "boxes.csv").unlink()
    assert "before it changed" in cli("import", moved, "--output", "out", code=2).err
    assert (tmp_path / "out/tensors.safetensors").read_bytes() == stored


def test_two_logs_of_one_name_are_refused_before_any_is_imported(cli, waymo, tmp_path):
    assert "would both be stored as out/123_000_020" in cli("import", waymo, "--output", "out", code=2).err
    assert not (tmp_path / "out").exists()


def test_a_log_with_no_boxes_is_static_and_says_so(cli, plain):
    (plain / "boxes.csv").unlink()
    assert "the scene is static" in cli("import", plain, "--output", "out").err
    assert "the scene is static" in cli("inspect", "out").out
    assert open_scene("out").actors == () and open_scene("out").point_count > 300


@pytest.mark.parametrize(("removed", "words"), [("lidar", "no LiDAR points"), ("images", "no camera images")])
def test_what_needs_a_missing_sensor_says_so_of_the_log_and_its_scene(cli, plain, tmp_path, removed, words):
    shutil.rmtree(plain / removed)
    assert words in cli("import", plain, "--output", "out").err
    for source in (plain, tmp_path / "out"):
        assert words in cli("inspect", source).out
        (tmp_path / "set.yaml").write_text(f"scenarios: [{{name: a, scene: {source}}}]")
        assert words in cli("preview", "--scenarios", "set.yaml", "--clip.frames", 1, "--output", "v", code=2).err
        with pytest.raises(UserError, match=words):
            count_frames(str(source))


def test_a_damaged_image_stops_the_import_even_if_no_point_needs_it(cli, nuscenes, tmp_path):
    shutil.rmtree(nuscenes / "samples/LIDAR_TOP")
    image = nuscenes / "samples/CAM_FRONT/scene-0002-CAM_FRONT-0.jpg"
    image.write_bytes(image.read_bytes()[:-20])
    assert image.name in cli("import", nuscenes / "scene-0002", "--output", "out", code=2).err
    assert not (tmp_path / "out").exists()


def test_a_scene_is_kept_whatever_else_appears_in_its_logs_folder(cli, plain):
    command = ("import", plain, "--output", plain / "scene", "--json")
    cli(*command)
    (plain / "images/front/.DS_Store").write_text("a file browser's")
    (plain / "notes.csv").write_text("mine")
    assert json.loads(cli(*command).out)["kept"]


def test_large_scenes_have_digests_of_their_own_wherever_they_lie(plain, tmp_path):
    scene, points = open_scene(plain), Points.black(torch.zeros(2**22 + 1, 3))
    for name in "ab":
        save_scene(replace(scene, static=points), tmp_path / name)
        points.xyz.add_(1)
    before = scene_digest(str(tmp_path / "a"))
    assert before != scene_digest(str(tmp_path / "b"))
    assert before == scene_digest(str((tmp_path / "a").rename(tmp_path / "moved")))


def test_a_raw_logs_digest_follows_each_of_its_files(plain, waymo, nuscenes):
    sources = [*expand_sources([plain, nuscenes / "scene-0001"]), str(next(waymo.rglob("vehicle_pose/*.parquet")))]
    changed = [plain / "boxes.csv", nuscenes / "v1.0-mini/sample_annotation.json", next(waymo.rglob("lidar_box/*"))]
    for source, file in zip(sources, changed, strict=True):
        before = scene_digest(source)
        os.utime(file, (0, file.stat().st_mtime + 5))
        assert scene_digest(source) != before


def test_inspect_reads_a_cameras_name_as_scenarios_do(cli, stored_street):
    cli("inspect", stored_street, "--camera", "Front-Left")
    assert "Did you mean 'front_left'" in cli("inspect", stored_street, "--camera", "frnt_left", code=2).err


def test_a_stored_scene_imported_onto_itself_is_kept(cli, plain):
    cli("import", plain, "--output", "scenes/drive")
    assert names(cli("import", "scenes", "--output", "scenes", "--json"), kept=True) == ["drive"]
