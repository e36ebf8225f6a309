from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from reindrive.config.errors import UserError
from reindrive.config.seeds import seeded
from reindrive.cotrain.train import CotrainConfig, Cotrainer, train
from reindrive.data_builders.round_trips import draw_shifts
from reindrive.reconstruction.losses import LossConfig
from reindrive.scene import Clip
from reindrive.training import Run

SMALL = {"scenes": ("synthetic:1",), "clip": Clip(5, 16, 32), "per_scene": 2, "loss": LossConfig(perceptual=0)}
CONFIG = CotrainConfig(**SMALL, steps=2, batch=1, decay_share=0, precision="fp32")


def test_each_step_changes_only_its_own_branch_and_a_run_resumes(tmp_path, monkeypatch):
    changes, real = [], Cotrainer._update

    def watched(self, name, *arguments):
        branches = {"reconstruction": self.network, "generator": self.generator.network}
        before = {key: torch.nn.utils.parameters_to_vector(net.parameters()) for key, net in branches.items()}
        real(self, name, *arguments)
        after = {key: torch.nn.utils.parameters_to_vector(net.parameters()) for key, net in branches.items()}
        changes.append((name, [key for key in branches if not torch.equal(before[key], after[key])]))

    monkeypatch.setattr(Cotrainer, "_update", watched)
    train(replace(CONFIG, output=str(tmp_path / "whole")))
    # In the second round both have momentum, which would move either.
    assert changes == [("reconstruction", ["reconstruction"]), ("generator", ["generator"])] * 2
    for steps in (1, 2):
        train(replace(CONFIG, steps=steps, output=str(tmp_path / "resumed")))
    states = [load_file(tmp_path / run / "checkpoints/step-00000002/state.safetensors") for run in ("whole", "resumed")]
    torch.testing.assert_close(*states, atol=0, rtol=0)


def test_refined_views_count_a_tenth_and_lie_within_three_metres(tmp_path):
    shifts = draw_shifts([seeded(n) for n in range(200)], 9, CONFIG.shift_m)
    assert -3 <= shifts.min() < -2.8 and 2.8 < shifts.max() <= 3
    config = replace(CONFIG, output=str(tmp_path), loss=LossConfig(perceptual=0, depth=0))
    with Run(config) as run:
        (takes := config.takes(3)).fill(config.cache_folder, run.ranks, 0, config.torch_device)
        Cotrainer(run, config, takes).step(1)
    logged = {name: values[-1][1] for name, values in run.history.items()}
    expected = logged["recorded/squared_error"] + 0.1 * logged["refined/squared_error"]
    assert logged["reconstruction/loss"] == pytest.approx(expected) and logged["refined/squared_error"] > 0


def test_a_model_of_points_is_refused(tmp_path):
    with pytest.raises(UserError, match="'nano' was trained on pseudo-images"):
        train(replace(CONFIG, model="nano", output=str(tmp_path)))
