"""The shipped recipes parse, and the full-size ones pass a step's shapes on the meta device."""

import pkgutil
from typing import get_type_hints

import pytest
import torch
from diffusers import AutoencoderKLWan, UniPCMultistepScheduler, WanVACEPipeline, WanVACETransformer3DModel

from reindrive.cli import COMMANDS
from reindrive.config.command import parse
from reindrive.config.compute import Compute
from reindrive.config.errors import UserError
from reindrive.config.files import CONFIGS
from reindrive.config.seeds import seeded
from reindrive.generators.lora import Lora
from reindrive.generators.wan import WanVace
from reindrive.render import Condition
from reindrive.render.units import Units
from reindrive.reward.judge import Judge
from reindrive.reward.pairwise import Verdict
from reindrive.rl.credit import credit
from reindrive.rl.losses import nft_passes
from reindrive.rl.policy import Policy
from reindrive.rl.rollout import roll_out
from reindrive.sft.wan import flow_matching_loss
from reindrive.training.settings import record_settings

REQUIRED = {
    "preview": "--scenarios x --output y",
    "generate": "--scenarios x --output y",
    "sft": "--scenes x",
    "triplets": "--scenes x",
    "judge": "--triplets x",
    "rl": "",
}
FULL_SIZE = ["paper", "full", "low-memory", "8-gpu", "multi-node"]


def recipe(command, name, *options):
    kind = get_type_hints(pkgutil.resolve_name(f"reindrive.{COMMANDS[command].function}"))["config"]
    return parse(command, kind, [*options, "--config", name, *REQUIRED.get(command, "").split()])[0]


@pytest.mark.parametrize("path", sorted(p for name in REQUIRED for p in CONFIGS.glob(f"{name}/*.yaml")), ids=str)
def test_every_recipe_resolves_by_name(path):
    config = recipe(path.parent.name, path.stem)
    if path.stem in FULL_SIZE and path.parent.name == "judge":
        assert config.architecture.layers == ()
    elif path.stem in FULL_SIZE:
        assert vars(config.clip) == {"frames": 49, "height": 480, "width": 832}


@pytest.mark.parametrize("name", FULL_SIZE)
def test_what_depends_on_the_weights_keeps_its_reference_value_at_full_size(name):
    config = recipe("rl", name)
    assert (config.solver_steps, config.learning_rate, config.group) == (10, 1e-5, 16)


def test_an_option_overrides_a_recipe_wherever_it_is_typed():
    config = recipe("rl", "paper", "--steps", "7", "--nft.beta", "1e-1")
    assert (config.steps, config.nft.beta, config.nft.credit, config.learning_rate) == (7, 0.1, "video", 1e-5)


@pytest.mark.parametrize(("text", "key"), [("steps: 3\noutput:", "output"), ("clip:\n  frames:", "clip.frames")])
def test_a_key_left_empty_in_a_recipe_is_named(tmp_path, text, key):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(UserError, match=f"{key} is empty"):
        recipe("rl", str(tmp_path / "mine.yaml"))


def test_a_runs_own_settings_work_as_a_recipe(tmp_path):
    config = recipe("rl", "paper")
    record_settings(tmp_path, config, {"model": "abc"})
    assert recipe("rl", str(tmp_path / "config.yaml")) == config


@pytest.fixture
def full_size(monkeypatch):
    """Build Wan2.1-VACE-1.3B, without weights, for a recipe; return it and a prepared condition."""
    monkeypatch.setattr(Compute, "torch_device", torch.device("meta"))
    monkeypatch.setattr(Compute, "dtype", torch.float32)
    monkeypatch.setattr(
        torch, "autocast", lambda *_, **__: torch.enable_grad() if torch.is_grad_enabled() else torch.no_grad()
    )
    monkeypatch.setattr(WanVace, "text", lambda *_: torch.empty(1, 8, 4096, device="meta"))

    def build(config):
        with torch.device("meta"):
            network = WanVACETransformer3DModel(
                num_attention_heads=12, ffn_dim=8960, num_layers=30, vace_layers=list(range(0, 30, 2))
            )
            vae = AutoencoderKLWan()
            video = torch.empty(1, config.clip.frames, config.clip.height, config.clip.width, 3, dtype=torch.uint8)
        scheduler = UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=3.0)
        generator = WanVace(WanVACEPipeline(None, None, vae, scheduler, network), config)
        return generator, video, generator.prepare(Condition(video, video[:, 0], "", None, (), None))

    return build


def test_the_full_size_supervised_step_reaches_main_and_vace_blocks(full_size):
    config = recipe("sft", "paper")
    generator, video, prepared = full_size(config)
    assert sum(weight.numel() for weight in generator.network.parameters()) == pytest.approx(2.15e9, rel=0.01)
    clean = generator.encode(video, video[:, 0])
    assert (clean.shape, prepared.control.shape) == ((1, 16, 14, 60, 104), (1, 96, 14, 60, 104))
    generator.network.requires_grad_(True)
    flow_matching_loss(generator, clean, prepared, [seeded(0)], config.noise_shift).backward()
    assert all(weight.grad is not None for weight in generator.network.parameters())


def test_the_full_size_rl_step_reaches_every_lora_weight(full_size, monkeypatch):
    monkeypatch.setattr(Lora, "equals", lambda *_: False)
    shorter = "--group 2 --solver_steps 1 --nft.timesteps 1 --micro_batch 2 --model Wan-AI/Wan2.1-VACE-1.3B-diffusers"
    config = recipe("rl", "paper", *shorter.split())
    generator, _, prepared = full_size(config)
    policy = Policy(generator, config)
    group = roll_out(policy, prepared, 0, range(2), config)
    assert generator.decode(group.latents).shape == (2, 49, 480, 832, 3)
    units = Units(torch.tensor([48]), torch.tensor([[700.0, 400, 832, 480]]), torch.zeros(1))
    earned = credit(
        Verdict(units, torch.tensor([[0.0, 1]])), generator.grid, group.latents.shape[2:], config.nft.credit
    )
    assert not earned.background[13, 59, 103]
    for one in nft_passes(policy, group, earned, config):
        one().backward()
    assert len(policy.lora.weights) == 45 * 6 * 2
    assert all(weight.grad is not None for weight in policy.lora.weights.values())


def test_the_full_size_judge_ranks_a_group():
    architecture = recipe("judge", "paper").architecture
    with torch.device("meta"):
        judge = Judge(architecture, download=False)
        features = judge.embed(torch.empty(16, 3, 224, 224))
    assert (features.shape, judge.head(features).shape) == ((16, 1280), (16, 16))
