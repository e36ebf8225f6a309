import json
import shutil

import pytest
import torch
from PIL import Image
from pyarrow import feather

from reindrive.config.errors import UserError
from reindrive.geometry import invert, transform
from reindrive.logs import open_scene

STAMPS = (315966265259836000, 315966265360032000)


@pytest.fixture
def log(data, tmp_path):
    """A writable copy of the real log."""
    copy = shutil.copytree(next(data.glob("av2/sensor/val/*")), tmp_path / "log")
    for path in [copy, *copy.rglob("*")]:
        path.chmod(0o700)
    return copy


def test_points_in_each_box_are_as_many_as_argoverse_counts(log, unfused):
    scene, sweeps = unfused(log)
    rows = feather.read_table(log / "annotations.feather").to_pylist()
    official = {(STAMPS.index(r["timestamp_ns"]), r["track_uuid"]): r for r in rows if r["timestamp_ns"] in STAMPS}
    counts = {}
    for actor in scene.actors:
        for frame in actor.present.nonzero()[:, 0].tolist():
            local = transform(invert(actor.world_from_box[frame]) @ scene.world_from_ego[frame], sweeps[frame])
            counts[frame, actor.log_id] = int((local.abs() <= actor.size_m / 2).all(1).sum())
    print(f"{len(counts)} boxes hold {sum(counts.values()):,} points")
    assert counts == {key: row["num_interior_pts"] for key, row in official.items()}


def test_the_real_log_opens_and_says_that_it_has_no_images(data, cli):
    result = json.loads(cli("inspect", data / "av2", "--json").out)
    assert (result["frames"], result["cameras"], list(result["missing"])) == (2, [], ["images", "frames"])
    assert {"car", "truck", "pedestrian"} <= {actor["category"] for actor in result["actors"]}
    assert result["points"] > 20_000


def test_each_sweep_takes_the_nearest_ring_image_and_the_painted_lines(data, log, unfused):
    for name, size in (("ring_rear_left", (2048, 1550)), ("ring_front_center", (1550, 2048))):
        (folder := log / "sensors/cameras" / name).mkdir(parents=True)
        for index in range(4):
            Image.new("L", size, 50 * index).save(folder / f"{STAMPS[0] + (50 * index - 20) * 10**6}.jpg")
    shutil.copytree(next(data.glob("av2/forecasting_scenarios/*")), log / "map")
    scene = unfused(log)[0]
    assert list(scene.cameras) == ["ring_front_center", "ring_rear_left"]
    assert [int(scene.image("ring_front_center", frame)[0, 0, 0]) for frame in range(2)] == [0, 100]
    ahead = transform(scene.camera_from_world("ring_front_center", 1) @ scene.world_from_ego[1], torch.eye(3)[:1] * 500)
    assert scene.cameras["ring_front_center"].project(ahead)[0].tolist() == pytest.approx([778, 1014], abs=20)
    step = (invert(scene.world_from_ego[0]) @ scene.world_from_ego[1])[0, 3]
    assert scene.ego_from_exposure["ring_front_center"][1, 0, 3].item() == pytest.approx(-0.2 * step.item(), rel=0.2)
    lanes = json.loads(next(log.glob("map/*.json")).read_text())["lane_segments"].values()
    painted = sum(lane[f"{side}_lane_mark_type"] != "NONE" for lane in lanes for side in ("left", "right"))
    assert painted / 2 <= len(scene.map_lines) < painted
    assert {kind: len(areas) for kind, areas in scene.map_areas.items()} == {"road": 2, "crossing": 6}
    for corners in scene.map_areas["crossing"]:  # they go round, and make no bow tie
        assert (corners[1] - corners[0]) @ (corners[3] - corners[2]) < 0


@pytest.mark.parametrize("file", ["annotations", "city_SE3_egovehicle", f"sensors/lidar/{STAMPS[1]}"])
def test_a_cut_file_is_named(log, file):
    path = log / f"{file}.feather"
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(UserError, match=path.name):
        open_scene(log, partial=True)
