import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import yaml
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.testing import assert_close

from reindrive.config.errors import UserError
from reindrive.config.seeds import seeded
from reindrive.generators.base import sample_latents
from reindrive.generators.lora import LoraSize, find_adapter
from reindrive.media import read_video
from reindrive.reward.judge import Architecture, Judge
from reindrive.reward.pairwise import RewardConfig
from reindrive.rl.config import NftConfig, RlConfig
from reindrive.rl.credit import Credit
from reindrive.rl.losses import nft_passes
from reindrive.rl.policy import Policy
from reindrive.rl.rollout import roll_out
from reindrive.rl.train import train
from reindrive.scene import Clip

REWARDS = """
def brighter(videos, condition):
    return videos.float().mean((1, 2, 3, 4))

def darker(videos, condition):
    return -brighter(videos, condition)

def indifferent(videos, condition):
    return [0.3] * len(videos)
"""


@pytest.fixture
def small(scenarios, tmp_path, monkeypatch):
    (tmp_path / "own_rewards.py").write_text(REWARDS)
    monkeypatch.syspath_prepend(tmp_path)
    return RlConfig(
        scenarios=str(scenarios),
        output=str(tmp_path / "run"),
        steps=3,
        group=4,
        solver_steps=3,
        evaluation_samples=1,
        precision="fp32",
        lora=LoraSize(4, 8),
        reward=RewardConfig(function="own_rewards:brighter"),
        nft=NftConfig(old_decay_per_step=0.2),
    )


def adapter(config):
    return load_file(find_adapter(config.output))


def test_the_module_runs_and_leaves_the_documented_folder(scenarios, tmp_path):
    options = f"--scenarios {scenarios} --steps 2 --group 8 --reward.threshold 0.6 --json".split()
    done = subprocess.run([sys.executable, "-m", "reindrive.rl.train", *options], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    run, summary = tmp_path / "runs/rl", json.loads(done.stdout)
    assert summary == json.loads((run / "summary.json").read_text())
    assert (summary["steps"], summary["evaluated_on"]) == (2, "held-out scenarios")
    assert (Path(summary["model"]) / "model_index.json").is_file()
    assert summary["before"]["win_probability"] == pytest.approx(0.5, abs=1e-3)
    assert set(summary["after"]) == {"win_probability", "vehicle_error", "background_error"}
    assert summary["after"] != summary["before"]
    assert yaml.safe_load((run / "config.yaml").read_text())["provenance"]["versions"]["torch"]
    assert find_adapter(str(run / "best")).is_file()
    assert len(read_video(run / "first_group.mp4")) == 9
    logged = EventAccumulator(str(run / "tensorboard")).Reload()
    assert [event.step for event in logged.Scalars("eval/win_probability")] == [0, 2]
    page = (run / "report.html").read_text()
    assert "roll &amp; co" in page and "data:video/mp4" in page and "://" not in page


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(small, tmp_path):
    broken = replace(small, output=str(tmp_path / "broken"))
    whole = train(small)
    train(replace(broken, steps=2))
    resumed = train(broken)
    assert_close(adapter(broken), adapter(small), atol=0, rtol=0)
    assert (resumed["before"], resumed["after"]) == (whole["before"], whole["after"])
    assert train(broken) == resumed
    with pytest.raises(UserError, match=r"group: 4 -> 6"):
        train(replace(broken, steps=4, group=6))
    with pytest.raises(UserError, match="already at step 3"):
        train(replace(broken, steps=1))


def test_training_moves_videos_towards_the_reward_whichever_way_it_points(small, cli, tmp_path):
    shades = {}
    for name in ("brighter", "darker"):
        config = replace(small, steps=4, group=8, reward=RewardConfig(function=f"own_rewards:{name}"), output=name)
        train(config)
        cli("generate", "--scenarios", small.scenarios, "--adapter", name, "--output", f"{name}-videos")
    cli("generate", "--scenarios", small.scenarios, "--output", "base-videos")
    for name in ("darker", "base", "brighter"):
        shades[name] = read_video(tmp_path / f"{name}-videos/roll & co.mp4").float().mean()
    assert shades["darker"] < shades["base"] < shades["brighter"]


def test_tied_groups_are_counted_and_change_nothing(small):
    config = replace(small, groups_per_step=2, steps=2, reward=RewardConfig(function="own_rewards:indifferent"))
    assert train(config)["tied_groups"] == 4
    assert not any(weight.any() for name, weight in adapter(config).items() if "lora_B" in name)


@pytest.fixture
def moved(nano, condition, small):
    """A policy that has left its start, with a group and a credit."""
    policy = Policy(nano, small)
    for name, weight in policy.lora.weights.items():
        weight.data += 0.01 * torch.randn(weight.shape, generator=seeded(name))
    group = roll_out(policy, nano.prepare(condition), 0, range(4), small)
    cells = group.latents.shape[2:]
    return policy, group, Credit(torch.randn(4, 1, *cells, generator=seeded(0)), torch.ones(cells, dtype=torch.bool))


def gradient(policy, group, earned, config):
    policy.generator.network.zero_grad()
    for one in nft_passes(policy, group, earned, config):
        one().backward()
    return torch.cat([weight.grad.flatten() for weight in policy.lora.weights.values()])


def test_micro_batches_do_not_change_the_update_and_all_members_differ(moved, small):
    whole, split = (gradient(*moved, replace(small, micro_batch=size)) for size in (4, 1))
    assert (whole - split).norm() < 1e-4 * whole.norm()
    assert len(moved[1].latents.flatten(1).unique(dim=0)) == 4


def test_the_old_pass_is_skipped_only_when_it_is_redundant(moved, small, monkeypatch):
    policy, passes = moved[0], []
    policy.generator.network.register_forward_hook(lambda *_: passes.append(1))
    gradient(*moved, small)
    assert len(passes) == 3
    policy.old = policy.lora.snapshot()
    skipped = gradient(*moved, small)
    assert len(passes) == 3 + 2
    monkeypatch.setattr(policy.lora, "equals", lambda _: False)
    assert_close(gradient(*moved, small), skipped)


def test_the_old_policy_rolls_out_and_trails(moved, small):
    policy, group, _ = moved
    with policy.lora.using(policy.start):
        start = sample_latents(policy.generator, group.prepared, [seeded(0, "rollout", 0, 0)], small.solver_steps)
    assert_close(group.latents[:1], start, atol=1e-4, rtol=0)
    policy.refresh_old(step=1)
    assert_close(policy.old, {name: 0.2 * policy.start[name] + 0.8 * w for name, w in policy.lora.snapshot().items()})


def test_the_paper_recipe_steps_through_real_ultralytics_and_dinov3(scenarios, cli, tmp_path):
    torch.manual_seed(0)
    architecture = Architecture("vit_small_patch16_dinov3.lvd1689m", pretrained=False, crop_px=32, layers=())
    judge = Judge(architecture)
    for name, weight in judge.backbone.named_parameters():
        if "gamma" in name:
            weight.data.fill_(1)  # untrained, the layer scales shut every block, and CLS ignores the image
    judge.head.deviation.fill_(1e-5)  # random features differ little, and pairs must be decisive
    judge.save(tmp_path / "judge", {})
    small_sizes = "--clip.frames 5 --clip.height 64 --clip.width 112 --group 3 --solver_steps 3 --nft.timesteps 2"
    detector = "--reward.units yolo26n.yaml --reward.detector_threshold 1e-6 --reward.min_size_px 18"
    command = f"rl --config paper --model nano --judge judge --steps 1 --json {small_sizes} {detector}"
    summary = json.loads(cli(*command.split(), "--scenarios", scenarios).out)
    assert summary["tied_groups"] == 0
    weights = load_file(find_adapter("runs/paper/rl"))
    assert all(weight.any() for weight in weights.values())


def test_the_anchor_pulls_background_cells_to_the_starting_model_and_no_others(moved, small):
    policy, group, earned = moved
    free, held = (replace(small, nft=NftConfig(reference_penalty=0, background_anchor=weight)) for weight in (0, 50))
    unheld = gradient(policy, group, earned, free)
    pull = gradient(policy, group, earned, held) - unheld
    displacement = torch.cat(
        [(weight - policy.start[name]).flatten() for name, weight in policy.lora.snapshot().items()]
    )
    assert pull @ displacement > 0
    vehicles_only = replace(earned, background=~earned.background)
    assert_close(gradient(policy, group, vehicles_only, held), unheld)
    everywhere = replace(small, nft=NftConfig(reference_penalty=50, background_anchor=0))
    assert_close(gradient(policy, group, vehicles_only, everywhere) - unheld, pull)


def test_shuffled_rewards_are_the_same_rewards_dealt_to_other_videos(small, monkeypatch, tmp_path):
    dealt = []
    monkeypatch.setattr("reindrive.rl.step.nft_passes", lambda _, __, earned, ___: dealt.append(earned.advantage) or [])
    for shuffle in (False, True):
        train(replace(small, steps=1, shuffle_rewards=shuffle, output=str(tmp_path / str(shuffle))))
    assert not torch.equal(*dealt)
    assert_close(*(advantage.sort(dim=0).values for advantage in dealt))


def test_a_run_stopped_between_evaluations_has_its_latest_adapter(small, monkeypatch):
    def interrupt_at_two(policy, step):
        if step == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(Policy, "refresh_old", interrupt_at_two)
    with pytest.raises(KeyboardInterrupt):
        train(replace(small, checkpoint_every=1))
    assert all(weight.any() for weight in adapter(small).values())
    assert train(replace(small, steps=1))["steps"] == 1


def test_generate_takes_its_size_from_the_adapter_and_refuses_another_model(small, cli, stored_street):
    train(replace(small, steps=1, clip=Clip(5, 48, 96)))
    command = ("generate", "--scenarios", small.scenarios, "--adapter", small.output, "--output", "out")
    cli(*command)
    assert read_video(Path("out/spin.mp4")).shape == (5, 48, 96, 3)
    cli("sft", "--scenes", stored_street, "--steps", 1, "--clips.per_scene", 1)
    assert "holds other weights" in cli(*command, "--model", "runs/sft", code=2).err
