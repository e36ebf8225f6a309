from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from reindrive.config.errors import UserError
from reindrive.config.seeds import epoch_order, seeded
from reindrive.training import Run, SupervisedConfig, fit

INPUTS = torch.randn(20, 8, generator=seeded(0))


def trained(config, stop_at=None, scale=1.0):
    torch.manual_seed(0)
    model, run = torch.nn.Linear(8, 8), Run(config)

    def loss(indices, generators):
        if run.step == stop_at:
            raise KeyboardInterrupt
        noise = torch.stack([torch.randn(8, generator=generator) for generator in generators])
        return scale * (model(INPUTS[indices]) - INPUTS[indices] - 0.01 * noise).square().mean()

    with run:
        run.start(model)
        fit(run, config, len(INPUTS), loss, "test")
    return model.state_dict(), run


@pytest.fixture
def config(tmp_path):
    return SupervisedConfig(
        output=str(tmp_path / "a"), steps=12, learning_rate=0.05, checkpoint_every=3, decay_share=0.5
    )


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_an_interrupted_run_resumes_to_the_same_weights_and_history(config, tmp_path, optimizer):
    config = replace(config, optimizer=optimizer)
    broken = replace(config, output=str(tmp_path / "b"))
    with pytest.raises(KeyboardInterrupt):
        trained(broken, stop_at=8)
    (whole, run), (resumed, again) = trained(config), trained(broken)
    assert_close(resumed, whole, atol=0, rtol=0)
    losses = [value for _, value in run.history["train/loss"]]
    assert [value for _, value in again.history["train/loss"]] == losses
    assert losses[-1] < losses[0]
    assert [path.name for path in sorted((tmp_path / "b/checkpoints").iterdir())] == ["step-00000009", "step-00000012"]


def test_the_micro_batch_does_not_change_the_result(config, tmp_path):
    assert_close(trained(replace(config, output=str(tmp_path / "b"), micro_batch=3))[0], trained(config)[0])


def test_other_settings_inputs_or_contents_are_refused(config, tmp_path):
    trained(config)
    with pytest.raises(UserError, match=r"learning_rate: 0.05 -> 0.1\n  seed: 0 -> 1"):
        Run(replace(config, learning_rate=0.1, seed=1, micro_batch=1))
    with pytest.raises(UserError, match="scenes: the content changed"):
        Run(config, {"scenes": "other"})
    with pytest.raises(UserError, match="not empty"):
        Run(replace(config, output=str(tmp_path)))


def test_a_non_finite_gradient_stops_the_run_before_any_checkpoint(config, tmp_path):
    with pytest.raises(UserError, match="not finite in 3 steps in a row, up to step 3"):
        trained(config, scale=torch.nan)
    assert not (tmp_path / "a/checkpoints").exists()


def test_each_pass_visits_every_example_once_in_a_new_order():
    order = epoch_order(10, range(20), 0)
    assert sorted(order[:10]) == sorted(order[10:]) == list(range(10))
    assert order[:10] != order[10:]
    assert epoch_order(10, range(8, 13), 0) == order[8:13]
