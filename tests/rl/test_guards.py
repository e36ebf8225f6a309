import json
import shutil
from collections import namedtuple
from dataclasses import replace
from unittest.mock import Mock

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close
from torchvision.transforms.v2.functional import gaussian_blur

from reindrive.config.errors import UserError
from reindrive.config.seeds import seeded
from reindrive.generators.lora import LoraSize, find_adapter
from reindrive.metrics.signals import Signals, background_drift, diversity, foreign_colour
from reindrive.reward.pairwise import RewardConfig
from reindrive.rl import losses, results
from reindrive.rl.config import RlConfig
from reindrive.rl.guards import Guards
from reindrive.rl.policy import Policy
from reindrive.rl.train import train
from reindrive.scene import Clip


@pytest.fixture
def small(scenarios, tmp_path):
    sizes = {"group": 4, "solver_steps": 2, "clip": Clip(5, 48, 80), "lora": LoraSize(4, 8), "completion": "mirror"}
    return RlConfig(
        scenarios=str(scenarios), output=str(tmp_path / "run"), steps=4, reward=RewardConfig(threshold=0.55), **sizes
    )


def weights(config, name="adapter"):
    return load_file(find_adapter(f"{config.output}/{name}"))


@pytest.mark.parametrize("poison", [lambda loss: loss * torch.nan, lambda loss: loss + torch.inf], ids=["nan", "inf"])
def test_a_non_finite_loss_is_skipped_and_never_reaches_the_weights(small, monkeypatch, poison):
    train(replace(small, steps=1))
    before, best, real = weights(small), weights(small, "best"), losses.nft_loss
    with monkeypatch.context() as patch:
        patch.setattr(losses, "nft_loss", lambda *inputs: poison(real(*inputs)))
        assert train(replace(small, steps=3))["skipped_steps"] == 2
        with pytest.raises(UserError, match="not finite in 3 steps in a row, up to step 4"):
            train(small)
    assert_close((weights(small), weights(small, "best")), (before, best), atol=0, rtol=0)
    train(small)
    assert all(weight.isfinite().all() for weight in weights(small).values())
    assert not all(torch.equal(weight, before[name]) for name, weight in weights(small).items())


def test_a_collapse_stops_the_run_before_its_next_planned_evaluation_and_leaves_the_best(small, monkeypatch, tmp_path):
    train(replace(small, steps=2))
    best, refresh = weights(small, "best"), Policy.refresh_old

    def wreck(policy, step):
        for name, weight in policy.lora.weights.items():
            weight.data += 0.5 * torch.randn(weight.shape, generator=seeded(name))
        refresh(policy, step)

    monkeypatch.setattr(Policy, "refresh_old", wreck)
    # The worst case, in which the judge loves the wreck.
    monkeypatch.setattr("reindrive.reward.pairwise.PairwiseReward.win_probability", lambda *_: 0.99)
    with pytest.raises(results.Collapse, match=r"collapsed at step 4: the .* hold the best adapter"):
        train(replace(small, steps=19))
    assert_close((weights(small), weights(small, "best")), (best, best), atol=0, rtol=0)
    assert json.loads((tmp_path / "run/summary.json").read_text())["collapse"]


def test_a_reward_that_never_decides_stops_the_run(small):
    config = replace(small, reward=RewardConfig(threshold=1 - 1e-9), guards=Guards(max_tied_steps=2))
    with pytest.raises(results.Collapse, match="at step 2: no group had a decisive pair for 2 steps"):
        train(config)


def blurred(video):
    return gaussian_blur(video.permute(0, 3, 1, 2), [15, 15]).permute(0, 2, 3, 1)


def with_a_neon_bar(video):
    video = video.clone()
    video[:, 28:30] = torch.tensor([60, 255, 140], dtype=torch.uint8)
    return video


def speckled(video):
    return (video + 30 * torch.randn(video.shape[1:], generator=seeded(0))).clamp(0, 255).byte()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (blurred, "blurred"),
        (speckled, "speckled"),
        (with_a_neon_bar, "colours that the scene lacks"),
        (lambda video: video[:1].expand_as(video), "frozen"),
        (lambda video: (video + 45.0).clamp(0, 255).byte(), "background has drifted"),
        (lambda video: (video + 3.0).clamp(0, 255).byte(), None),
    ],
)
def test_each_kind_of_collapse_is_named(street, shot, condition, change, reason):
    video = shot.recorded_video(street)
    before, after = Signals.of(video), Signals.of(change(video))
    signals = {name: getattr(after, name) / getattr(before, name) for name in ("sharpness", "motion")}
    signals |= {"diversity": 1, "background_drift": background_drift(change(video), video, condition)}
    signals["foreign_colour"] = foreign_colour(change(video), video, condition)
    found = Guards().collapse(signals, 0.9)
    assert reason in found if reason else found is None
    assert "all samples are alike" in Guards().collapse(signals | {"diversity": diversity([after, after])}, 0.9)


def test_the_preflight_lists_inputs_sizes_and_disk_together(cli, scenarios, monkeypatch, tmp_path):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", Mock(side_effect=OSError("no network")))
    (tmp_path / "bad.yaml").write_text("scenarios:\n  - {name: a, scene: nowhere}\n")
    options = "--scenarios bad.yaml --judge none --group 1 --nft.timesteps 9 --lora.rank 999 --reward.units no/such"
    said = cli("rl", *options.split(), code=2).err
    for problem in ("nowhere", "judge 'none'", "group is 1", "timesteps is 9", "rank is 999", "1.0 kB free", "no/such"):
        assert problem in said
    assert "needs a launcher" in cli("rl", "--scenarios", scenarios, "--distributed", "deepspeed", code=2).err
    said = cli("sft", "--scenes", "synthetic:0-999", code=2).err
    assert "Encoded clips will take up to 9.2 GB" in said and "has 1.0 kB free" in said
    assert not (tmp_path / "runs").exists()
