import json
import shutil

import pytest
import torch
from torch.testing import assert_close

from reindrive.config.errors import UserError
from reindrive.render import render_points
from reindrive.scene.storage import load_scene, save_scene


def test_a_stored_scene_comes_back_whole(street, stored_street, shot):
    loaded = load_scene(stored_street)
    assert_close(vars(render_points(loaded, shot)), vars(render_points(street, shot)), rtol=0, atol=0)
    assert torch.equal(loaded.image("front_left", 7), street.image("front_left", 7))
    assert_close(loaded.map_lines, street.map_lines)
    assert (loaded.source, loaded.fps) == ("synthetic:1", pytest.approx(10))
    for a, b in zip(loaded.actors, street.actors, strict=True):
        assert (a.id, a.category) == (b.id, b.category)
        assert_close((vars(a.points), a.course_rad, a.size_m), (vars(b.points), b.course_rad, b.size_m))


def test_saving_never_replaces_what_is_there(street, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match="not empty"):
        save_scene(street, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_truncated_or_newer_scene_is_named(stored_street, tmp_path):
    copy = shutil.copytree(stored_street, tmp_path / "copy")
    (copy / "tensors.safetensors").write_bytes((copy / "tensors.safetensors").read_bytes()[:-100])
    with pytest.raises(UserError, match=r"copy.*Import its log again"):
        load_scene(copy)
    (copy / "scene.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(UserError, match="upgrade reindrive"):
        load_scene(copy)
