import os
from pathlib import Path

import pytest

from reindrive.cli import main
from reindrive.config.compute import Compute
from reindrive.generators.wan import WanVace
from reindrive.logs import open_scene
from reindrive.render import Condition, render_points
from reindrive.scene import Clip, Shot
from reindrive.scene.storage import save_scene


@pytest.fixture(scope="session")
def data():
    if "REINDRIVE_TEST_DATA" not in os.environ:
        pytest.skip("REINDRIVE_TEST_DATA is not set")
    return Path(os.environ["REINDRIVE_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def kitti(data):
    return open_scene(data / "kitti")


@pytest.fixture(scope="session")
def street():
    return open_scene("synthetic:1")


@pytest.fixture(scope="session")
def stored_street(street, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes") / "street"
    save_scene(street, folder)
    return folder


@pytest.fixture(scope="session")
def shot(street):
    return Shot.of(street, Clip(), start=16)


@pytest.fixture(scope="session")
def condition(street, shot):
    return Condition.of(street, shot, render_points(street, shot))


@pytest.fixture
def nano():
    return WanVace.load("nano", Compute(precision="fp32", device="cpu"))


@pytest.fixture(scope="session")
def scenarios(stored_street):
    """A file of two scenarios to train on and one held out."""
    path = stored_street.parent / "scenarios.yaml"
    path.write_text(
        "scenarios:\n"
        "  - {name: spin, scene: street, start: 16, edits: [spin: {actor: nearest, degrees: 180}]}\n"
        "  - {name: left, scene: street, edits: [shift: {actor: ego, left_m: 1}]}\n"
        "  - {name: 'roll & co', scene: street, held_out: true, edits: [roll: {actor: nearest, degrees: 60}]}\n"
    )
    return path


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder, check its exit code, and return its captured `out` and `err`."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        capsys.readouterr()
        returned = main(list(map(str, arguments)))
        captured = capsys.readouterr()
        assert returned == code, captured.err
        return captured

    return run
