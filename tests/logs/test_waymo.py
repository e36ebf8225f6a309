import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from pyarrow import parquet
from scipy.spatial import KDTree

from reindrive.config.errors import UserError
from reindrive.geometry import box_corners, invert, transform
from reindrive.logs import expand_sources, open_scene
from reindrive.logs.waymo.messages import Frame
from reindrive.logs.waymo.records import read_records
from reindrive.scene.storage import load_scene, save_scene

V1, V2 = "segment-123_000_020_with_camera_labels.tfrecord", "123_000_020.parquet"
REAL = "waymo/pvps_data_one_frame.tfrecord"


@pytest.fixture
def answers(waymo):
    return {name: torch.from_numpy(value) for name, value in np.load(waymo / "answers.npz").items()}


def in_camera(scene, camera, frame, points_ego):
    return transform(scene.camera_from_world(camera, frame) @ scene.world_from_ego[frame], points_ego)


def pixel_errors(scene, frame, answers, key):
    errors = {}
    for name, lens in scene.image.lenses.items():
        official = answers[f"{key}_{name}"]
        seen = official[:, 0].isfinite()
        x, y, z = in_camera(scene, name, frame, answers["probes"][seen]).T
        assert seen.sum() > 80
        errors[name] = (lens.project(x / z, y / z) - official[seen]).norm(dim=1)
    return errors


@pytest.mark.parametrize("version", [V1, "v2"])
def test_points_are_within_a_millimetre_of_the_toolkits(waymo, answers, unfused, version):
    scene, sweeps = unfused(waymo / version)
    (car,) = (actor for actor in scene.actors if actor.log_id == "oncoming")
    assert list(sweeps) == [0, 1, 2]
    for frame, points in sweeps.items():
        # The car's box is synchronised half a metre back, and the points on it go along.
        official, shift = answers[f"points_{frame}"].clone(), torch.tensor([-0.5, 0, 0])
        local = transform(invert(car.world_from_box[frame]) @ scene.world_from_ego[frame], official + shift)
        on_car = (local.abs() < car.size_m / 2 + 0.25).all(1) & (local[:, 2] > -0.7)
        official[on_car] += shift
        error_mm = 1000 * (points - official).norm(dim=1).max()
        print(f"{len(points)} points, {on_car.sum()} on the car: at most {error_mm:.3f} mm from the toolkit's")
        assert error_mm < 1 and on_car.sum() > 3


def test_points_keep_their_precision_30_km_from_the_worlds_origin(waymo, answers, unfused):
    official = answers["far_top_points"]
    error_mm = 1000 * (unfused(waymo / "far.tfrecord")[1][0][: len(official)] - official).norm(dim=1).max()
    print(f"at most {error_mm:.3f} mm from the toolkit's in float64")
    assert error_mm < 0.1


def test_boxes_are_the_toolkits_and_prefer_the_cameras_time(waymo, answers, unfused):
    scene = unfused(waymo / V1)[0]
    assert [(a.id, a.log_id, a.category, a.present.tolist()) for a in scene.actors] == [
        ("0", "lorry", "truck", [True] * 3),
        ("1", "oncoming", "car", [True] * 3),
        ("2", "a-walker", "pedestrian", [False, True, True]),
    ]
    for actor in scene.actors:
        for frame in actor.present.nonzero()[:, 0].tolist():
            ego_from_box = invert(scene.world_from_ego[frame]) @ actor.world_from_box[frame]
            corners = transform(ego_from_box, box_corners(actor.size_m))
            assert KDTree(corners).query(answers[f"corners_{frame}_{actor.log_id}"])[0].max() < 1e-4


def test_each_image_is_projected_from_its_own_pose(waymo, answers, unfused):
    scene = unfused(waymo / V1)[0]
    assert all(errors.max() < 0.01 for errors in pixel_errors(scene, 2, answers, "made").values())
    assert pixel_errors(replace(scene, ego_from_exposure={}), 2, answers, "made")["front_left"].max() > 1


def test_projections_on_the_real_frame_are_within_a_pixel_of_the_toolkits(data, answers, unfused):
    scene = unfused(data / REAL)[0]
    still, moving = (pixel_errors(scene, 0, answers, key) for key in ("real", "moving"))
    still = torch.cat(list(still.values()))
    print(f"{len(still)} points in {len(scene.cameras)} cameras: at most {still.max():.4f} px from the toolkit's")
    for name, errors in moving.items():
        print(f"{name}, with its rolling shutter at 15 m/s: median {errors.median():.1f} px, most {errors.max():.0f}")
    assert len(scene.image.lenses) == 5 and still.max() < 1


def test_a_straightened_real_image_shows_each_point_where_the_pinhole_puts_it(data, answers, unfused):
    scene = unfused(data / REAL)[0]
    camera, official = scene.cameras["front"], answers["real_front"]
    expected = camera.project(in_camera(scene, "front", 0, answers["probes"]))
    seen = official[:, 0].isfinite() & ((expected > 8) & (expected < torch.tensor([1912, 1272]))).all(1)
    recorded = torch.zeros(1280, 1920, 3, dtype=torch.uint8)
    for u, v in official[seen].round().long():
        recorded[v - 1 : v + 1, u - 1 : u + 1] = 255
    lit = (scene.image.lenses["front"].undistort(recorded)[..., 0] > 60).nonzero().flip(1) + 0.5
    assert KDTree(lit).query(expected[seen])[0].max() < 1
    assert (official - expected)[seen].norm(dim=1).max() > 10


def test_v1_and_v2_give_one_scene_but_for_the_map(waymo, assert_same_scene):
    one, two = open_scene(waymo / V1), open_scene(waymo / "v2")
    assert len(one.static) > 500 and one.static.rgb.any() and one.source == two.source == "123_000_020"
    assert_same_scene(replace(one, map_lines=()), two)


def test_v2_rows_may_come_in_any_order_and_any_file_names_the_segment(waymo, unfused):
    tidy = unfused(waymo / "v2")[1]
    for seed, path in enumerate(sorted(waymo.glob("v2/*/*.parquet"))):
        table = parquet.read_table(path)
        parquet.write_table(table.take(np.random.default_rng(seed).permutation(len(table))), path, row_group_size=2)
    torch.testing.assert_close(unfused(waymo / "v2/lidar_box" / V2)[1], tidy, rtol=0, atol=0)
    assert len(expand_sources([waymo / "v2", waymo / "v2/lidar", waymo / "v2/camera_image" / V2])) == 1


def test_map_lines_are_road_lines_and_edges_less_the_pose_offset(waymo, unfused):
    lines = unfused(waymo / V1)[0].map_lines
    expected = [torch.tensor([[step - 0.3, left + 0.2, -1] for step in range(3)]) for left in range(2)]
    torch.testing.assert_close(list(lines), expected)


def test_a_stored_scene_keeps_the_jpegs_lenses_and_image_poses(waymo, tmp_path, assert_same_scene):
    scene = open_scene(waymo / V1)
    save_scene(scene, tmp_path / "scene")
    first = Frame.FromString(next(read_records(waymo / V1))[1])
    assert (tmp_path / "scene/images/1-000000.jpg").read_bytes() == first.images[1].image
    assert_same_scene(load_scene(tmp_path / "scene"), scene)


@pytest.mark.parametrize("component", ["lidar_pose", "lidar_calibration", "camera_calibration", "vehicle_pose"])
def test_a_missing_or_cut_v2_component_is_named(waymo, component):
    path = waymo / "v2" / component / V2
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(UserError, match=f"cannot read .*{component}"):
        open_scene(waymo / "v2")
    shutil.rmtree(path.parent)
    with pytest.raises(UserError, match=f"download the {component} component"):
        open_scene(waymo / "v2")


def test_segments_joined_in_one_file_are_refused(waymo):
    (waymo / V1).write_bytes(2 * (waymo / V1).read_bytes())
    with pytest.raises(UserError, match="repeats a frame"):
        open_scene(waymo / V1)


def test_the_real_frame_opens_and_says_that_it_has_no_lidar(data, cli):
    result = json.loads(cli("inspect", data / "waymo", "--camera", "all", "--json").out)
    assert (result["frames"], len(result["cameras"]), len(result["actors"]), result["points"]) == (1, 5, 75, 0)
    assert result["missing"] == {"lidar": "The log has no LiDAR points."}


def test_real_poses_alone_open_and_a_motion_scenario_is_explained(data, cli):
    result = json.loads(cli("inspect", data / "waymo/v2", "--json").out)
    assert (result["frames"], result["fps"], list(result["missing"])) == (199, 10, ["images", "lidar", "boxes"])
    assert "no sensor data" in cli("inspect", data / "waymo/motion_data_one_scenario.tfrecord", code=2).err
