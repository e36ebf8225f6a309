import json
import shutil

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

from reindrive.config.errors import UserError
from reindrive.geometry import box_corners, invert, transform
from reindrive.logs import count_frames, expand_sources, open_scene

ORIGIN = np.array([411, 1181, 0])
TRACKS = {"bus": "bus", "child": "pedestrian", "turning": "car", "rider": "cyclist"}


def edit_table(root, name, change):
    path = root / f"v1.0-mini/{name}.json"
    path.write_text(json.dumps(change(json.loads(path.read_text()))))


def test_points_are_the_devkits_less_those_on_the_ego(nuscenes, unfused):
    (scene, sweeps), answers = unfused(nuscenes / "scene-0001"), np.load(nuscenes / "answers.npz")
    assert (scene.frames, scene.fps, scene.missing) == (13, pytest.approx(12), {})
    errors, dropped = [], 0
    for frame, points in sweeps.items():
        official = torch.from_numpy(answers[f"points_{frame}"] - ORIGIN).float()
        x, y, _ = transform(invert(scene.world_from_ego[frame]), official).T
        on_ego = (x > -1) & (x < 3.6) & (y.abs() < 1)
        errors.append((transform(scene.world_from_ego[frame], points) - official[~on_ego]).norm(dim=1).max())
        dropped += on_ego.sum()
    print(f"{len(errors)} sweeps: at most {1000 * max(errors):.3f} mm from the devkit's")
    assert len(errors) == 13 and max(errors) < 1e-3 and dropped


def test_boxes_are_the_devkits_on_and_between_keyframes(nuscenes, unfused):
    scene, answers = unfused(nuscenes / "scene-0001")[0], np.load(nuscenes / "answers.npz")
    assert {actor.log_id: actor.category for actor in scene.actors} == TRACKS
    errors = []
    for actor in scene.actors:
        # The devkit shows a new track early, standing at its first label; here it begins with that label.
        assert actor.present.tolist() == [actor.log_id != "rider" or frame >= 6 for frame in range(13)]
        for frame in actor.present.nonzero()[:, 0].tolist():
            corners = transform(actor.world_from_box[frame], box_corners(actor.size_m))[[7, 5, 4, 6, 3, 1, 0, 2]]
            errors.append(np.linalg.norm(corners.numpy() + ORIGIN - answers[f"corners_{frame}_{actor.log_id}"], axis=1))
    print(f"{len(errors)} boxes: corners at most {1000 * np.max(errors):.3f} mm from the devkit's")
    assert np.max(errors) < 1e-3


def test_each_frame_has_the_image_of_its_own_sweep_from_its_own_pose(nuscenes, unfused):
    scene, answers = unfused(nuscenes / "scene-0001")[0], np.load(nuscenes / "answers.npz")
    assert list(scene.cameras) == ["CAM_FRONT", "CAM_BACK_LEFT"]
    bus, compared = scene.actors[0], 0
    for name, camera in scene.cameras.items():
        sweeps = [round(int(scene.image(name, frame)[0, 0, 0]) / 10) for frame in range(13)]
        assert sweeps == (scene.times_s * 20).round().tolist()
        for frame in range(13):
            corners = transform(
                scene.camera_from_world(name, frame) @ bus.world_from_box[frame], box_corners(bus.size_m)
            )
            if len(official := answers[f"pixels_{frame}_{name}"]):
                assert KDTree(camera.project(corners) - 0.5).query(official)[0].max() < 0.01
                compared += 1
    assert compared >= 13


def test_a_scene_is_named_after_the_root_or_its_tables(nuscenes):
    sources = expand_sources(nuscenes)
    assert sources == [str(nuscenes / f"v1.0-mini/scene-000{number}") for number in (1, 2)]
    assert [count_frames(source) for source in sources] == [13, 1]
    assert expand_sources([nuscenes / "scene-0002", nuscenes / "v1.0-mini"]) == sources[::-1]
    with pytest.raises(UserError, match=r"holds 2 logs; give one of them, such as .*scene-0001"):
        open_scene(nuscenes)
    with pytest.raises(UserError, match="Did you mean 'scene-0002'"):
        open_scene(nuscenes / "scene0002")


def test_keyframes_alone_give_a_scene_that_says_so(nuscenes, unfused):
    shutil.rmtree(nuscenes / "sweeps")
    scene = unfused(nuscenes / "scene-0001")[0]
    assert (scene.frames, scene.fps, len(scene.cameras)) == (3, 2, 2)
    assert scene.missing == {"files": "38 of the 47 images and sweeps in the tables are not on disk."}


def test_dangling_references_are_counted_and_the_rest_is_read(nuscenes, unfused):
    edit_table(nuscenes, "instance", lambda rows: [row for row in rows if row["token"] != "bus"])
    edit_table(nuscenes, "ego_pose", lambda rows: [row for row in rows if row["token"] != "scene-0001-CAM_BACK_LEFT-4"])
    scene = unfused(nuscenes / "scene-0001")[0]
    assert "3 in sample_annotation.instance_token, 1 in sample_data.ego_pose_token" in scene.missing["references"]
    assert "repeats a neighbouring image in 1 " in scene.missing["camera CAM_BACK_LEFT"]
    assert (scene.frames, scene.actors[0].category) == (13, "other")


def test_a_camera_that_stops_early_is_left_out_and_named(nuscenes, unfused):
    shutil.rmtree(nuscenes / "sweeps/CAM_BACK_LEFT")
    scene = unfused(nuscenes / "scene-0001")[0]
    assert list(scene.cameras) == ["CAM_FRONT"] and "left out" in scene.missing["camera CAM_BACK_LEFT"]


def test_a_scene_whose_name_would_leave_the_output_folder_is_refused(nuscenes, cli, tmp_path):
    edit_table(nuscenes, "scene", lambda rows: [rows[0], rows[1] | {"name": "../up"}])
    assert "a scene is named '../up'" in cli("import", nuscenes, "--output", "out/scenes", code=2).err
    assert not (tmp_path / "out").exists()


def test_the_map_expansion_gives_areas_and_the_description_the_weather(nuscenes, unfused):
    places = {"a": (0, 0), "b": (3000, 0), "c": (0, 3000), "d": (400, 1150), "e": (410, 1150), "f": (400, 1160)}
    places |= {"g": (20, 20), "h": (30, 20), "i": (20, 30)}
    holes = [{"node_tokens": list(tokens)} for tokens in ("def", "ghi", "")]
    layers = {
        "node": [{"token": token, "x": x, "y": y} for token, (x, y) in places.items()],
        "polygon": [{"token": token, "exterior_node_tokens": list(token), "holes": holes} for token in ("abc", "fed")],
        "drivable_area": [{"polygon_tokens": ["abc"]}],
        "ped_crossing": [{"polygon_token": "fed"}],
    } | {name: [] for name in ("line", "lane_divider", "road_divider")}
    (nuscenes / "maps/expansion").mkdir()
    (nuscenes / "maps/expansion/town.json").write_text(json.dumps(layers))
    table = next(nuscenes.glob("*/scene.json"))
    table.write_text(json.dumps([row | {"description": "Night, bus"} for row in json.loads(table.read_text())]))
    scene = unfused(nuscenes / "scene-0001")[0]
    firsts = {kind: [area[0, :2].tolist() for area in areas] for kind, areas in scene.map_areas.items()}
    assert firsts == {"road": [[-411, -1181]], "island": [[-11, -31]], "crossing": [[-11, -21]]}
    assert scene.description == "Night."


def test_the_map_expansion_gives_the_dividers_near_the_route(nuscenes, unfused):
    places = {"a": (410, 1180), "b": (400, 1150), "c": (2000, 0), "d": (2010, 0)}
    layers = {
        "node": [{"token": token, "x": x, "y": y} for token, (x, y) in places.items()],
        "line": [{"token": line, "node_tokens": list(line)} for line in ("ab", "cd", "ac")],
        "lane_divider": [{"line_token": "ab"}],
        "road_divider": [{"line_token": "cd"}],
    }
    (nuscenes / "maps/expansion").mkdir()
    (nuscenes / "maps/expansion/town.json").write_text(json.dumps(layers))
    assert [line.tolist() for line in unfused(nuscenes / "scene-0001")[0].map_lines] == [[[-1, -1, 0], [-11, -31, 0]]]


def test_the_real_sample_opens_and_says_that_its_references_dangle(data, cli):
    result = json.loads(cli("inspect", data / "nuscenes", "--json").out)
    assert (result["frames"], result["cameras"], len(result["actors"])) == (1, ["CAM_FRONT"], 1)
    assert result["points"] > 2000 and "1 in sample.next" in result["missing"]["references"]
