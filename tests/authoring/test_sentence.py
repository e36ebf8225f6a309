import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from reindrive.data_builders.cases import CaseConfig, build_cases
from reindrive.scene import Clip
from reindrive.scene.storage import save_scene

CUT_IN = "a truck cuts in from the left and brakes hard, in the rain"


def write(cli, text, scene, *more):
    return json.loads(cli("scenario", text, "--scene", scene, "--output", "out/a.yaml", "--json", *more).out)


def test_a_sentence_becomes_a_scenario_that_rl_trains_on(cli, stored_street, tmp_path):
    result = write(cli, CUT_IN, stored_street)
    (agent,), ego = result["agents"], np.array(result["ego"])
    time, x, y, _ = np.array(agent["trajectory"]).T
    assert (agent["category"], time[-1]) == ("truck", 4.8)
    assert y[0] - np.interp(x[0], ego[:, 1], ego[:, 2]) > 2 and y[0] - y[-1] > 2
    assert (x - ego[:, 1] > 5).all() and np.diff(x)[-1] < 0.3 * np.diff(x)[0]
    assert result["prompt"].endswith("in the rain")
    assert (tmp_path / result["picture"]).read_bytes().startswith(b"\x89PNG")
    for frames, step in ((9, 6), (49, 1)):
        (case,) = build_cases(CaseConfig(scenarios="out/a.yaml", clip=Clip(frames=frames), completion="mirror"))
        labels, truck = case.labels, case.labels.actor_ids.index(agent["id"])
        shown = (labels.world_from_ego[0].inverse() @ labels.world_from_box[:, truck])[:, :2, 3]
        assert shown.numpy() == pytest.approx(np.c_[x, y][::step], abs=0.01)
        assert labels.visible_boxes[:, truck].any(1).float().mean() > 0.7
    assert json.loads(cli("rl", "--scenarios", "out/a.yaml", "--steps", 1, "--group", 2, "--json").out)["steps"] == 1


def test_samples_differ_and_a_stopped_ego_without_a_map_stays_put(cli, street, tmp_path):
    still = replace(street, world_from_ego=torch.eye(4).repeat(street.frames, 1, 1), map_lines=())
    save_scene(still, tmp_path / "still")
    scenarios = write(cli, "A pedestrian crosses from the right.", "still", "--count", 3)["scenarios"]
    tracks = np.array([own["agents"][0]["trajectory"] for own in scenarios])
    assert (tracks[:, 0, 2] < -1.3).all() and (tracks[:, -1, 2] > 0).all()
    assert len(set(tracks[:, 0, 1])) == 3
    assert not np.array(scenarios[0]["ego"])[:, 1:].any()


@pytest.mark.parametrize("text", [" ", "how do I boil an egg?", "a car flies over the houses", "a zebra crosses"])
def test_what_is_not_supported_is_refused_with_what_is(cli, stored_street, tmp_path, text):
    assert "cut in, change lane" in cli("scenario", text, "--scene", stored_street, "--output", "a.yaml", code=2).err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "start", "words"),
    [("a van \udcff stops", 0, "UTF-8"), (CUT_IN, 30, "--start"), ("the truck does not cut in", 0, "not cut in")],
)
def test_a_mistake_is_named_before_any_model_loads(cli, stored_street, text, start, words):
    options = ("--scene", stored_street, "--output", "a.yaml", "--start", start, "--model", "absent")
    assert words in cli("scenario", text, *options, code=2).err


def test_a_file_is_replaced_only_while_it_is_as_the_command_left_it(cli, stored_street, tmp_path):
    assert write(cli, CUT_IN, stored_street) == write(cli, CUT_IN, stored_street)
    changed = (path := tmp_path / "out/a.yaml").read_text() + "# mine\n"
    path.write_text(changed)
    assert "--overwrite" in cli("scenario", CUT_IN, "--scene", stored_street, "--output", path, code=2).err
    assert path.read_text() == changed
    path.unlink()
    with Image.open(picture := path.with_suffix(".png")) as image:
        image.rotate(180).save(picture)
    assert "a.png exists" in cli("scenario", CUT_IN, "--scene", stored_street, "--output", path, code=2).err
