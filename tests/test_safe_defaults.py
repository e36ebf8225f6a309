"""Settings that a user leaves out never cost a file or give a wrong result."""

import json

import pytest
import torch

from reindrive.config.errors import UserError
from reindrive.config.seeds import seeded
from reindrive.data_builders.cases import CaseConfig, build_cases
from reindrive.generate.model import ChosenModel, ModelConfig
from reindrive.generators import sizes
from reindrive.generators.base import sample_latents
from reindrive.media import read_video, write_video
from reindrive.rl.config import RlConfig
from reindrive.rl.inputs import check_inputs
from reindrive.scene import Clip
from reindrive.scene.scenarios import read_scenarios


@pytest.fixture
def nano_counts_as_full_size(monkeypatch):
    monkeypatch.setattr(sizes, "FULL_SIZE", 1000)


def test_a_full_size_model_samples_at_its_own_size(nano_counts_as_full_size):
    chosen = ChosenModel.of(ModelConfig())
    assert (chosen.clip, chosen.solver_steps) == (Clip(49, 480, 832), 10)


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("rl --clip.height 480 --scenarios {scenarios}", "values: solver_steps, learning_rate. Add --config full"),
        ("sft --scenes synthetic:1", "values: learning_rate, clip. Add --config paper"),
        ("triplets --scenes synthetic:1 --solver_steps 10", "values: clip. Add --config paper"),
    ],
)
def test_a_full_size_model_does_not_train_on_the_small_ones_settings(
    cli, scenarios, nano_counts_as_full_size, command, named
):
    assert named in cli(*command.format(scenarios=scenarios).split(), "--clip.frames", 9, code=2).err


def test_the_bundled_model_shows_an_edit_from_the_first_frame(nano, tmp_path):
    (file := tmp_path / "set.yaml").write_text(
        "scenarios: [{name: a, scene: 'synthetic:1', edits: [shift: {actor: ego, left_m: 2, duration_s: 0}]}]"
    )
    (case,) = build_cases(CaseConfig(scenarios=str(file), completion="mirror"), with_truth=True)
    first = nano.decode(sample_latents(nano, nano.prepare(case.condition), [seeded(0)], 2))[0, 0].float()
    assert (first - case.truth[0]).abs().mean() < 0.6 * (first - case.condition.reference[0]).abs().mean()


def test_held_out_scenarios_get_scenes_of_their_own(scenarios, tmp_path):
    def inputs(*scenes):
        return check_inputs(RlConfig(scenarios=str(scenarios), scenes=scenes, completion="none", output=str(tmp_path)))

    split = inputs("synthetic:1", "synthetic:2")
    assert [case.scenario.scene for case in split.training] == ["synthetic:1"] * 2
    assert [case.scenario.scene for case in split.held_out] == ["synthetic:2"]
    with pytest.raises(UserError, match="need a scene of their own"):
        inputs("synthetic:1")


def test_a_path_in_world_coordinates_stays_on_its_scene(tmp_path):
    path = {"actor": "lead", "relative_to": "world", "keyframes": [{"time_s": 0.5, "forward_m": 9, "left_m": 0}]}
    (file := tmp_path / "set.yaml").write_text(
        json.dumps({"scenarios": [{"name": "a", "scene": "synthetic:1", "edits": [{"path": path}]}]})
    )
    assert len(read_scenarios(str(file), ["synthetic:1"])) == 1
    with pytest.raises(UserError, match="its own scene's world coordinates"):
        read_scenarios(str(file), ["synthetic:2"])


def test_a_preview_replaces_a_preview_and_no_other_video(cli, scenarios, tmp_path):
    command = ("preview", "--scenarios", scenarios, "--completion", "none", "--clip.frames", 1, "--output", ".")
    cli(*command)
    cli(*command)
    write_video(tmp_path / "left.mp4", own := torch.full((2, 16, 16, 3), 7, dtype=torch.uint8), 10, lossless=True)
    assert "left.mp4 is not a preview" in cli(*command, code=2).err
    assert torch.equal(read_video(tmp_path / "left.mp4"), own)
