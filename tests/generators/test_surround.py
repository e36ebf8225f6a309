"""Panacea's and FrozenDrive's additions, against stock diffusers."""

from dataclasses import replace

import pytest
import torch
from diffusers import DDIMScheduler, StableDiffusionPipeline, UNet2DConditionModel
from diffusers.models.attention import BasicTransformerBlock
from torch.testing import assert_close

from reindrive.bench.surround import random_surround, stock_sampler
from reindrive.config.command import parse
from reindrive.config.compute import Compute
from reindrive.config.files import WEIGHTS
from reindrive.config.seeds import seeded
from reindrive.data_builders.surround_clips import SurroundClip
from reindrive.diffusion import noise_prediction_task, sample
from reindrive.generators.surround.backbone import Backbone
from reindrive.generators.surround.card import Card
from reindrive.generators.surround.frozendrive import JoinedAttention, class_weights, rarity, referring
from reindrive.generators.surround.model import Surround
from reindrive.generators.surround.panacea import AcrossFrames, AcrossViews, Axes
from reindrive.render.layout import CLASSES, PLANES, Layout
from reindrive.scene import Clip
from reindrive.scene.rig import NOBODY, Rig
from reindrive.scene.scene import PROMPT
from reindrive.sft.surround import layout_loss
from reindrive.sft.train import SftConfig

CPU, BACKBONE = Compute(device="cpu", precision="fp32"), str(WEIGHTS / "models/nano-sd")
RING = Rig((0, 60, 120, 180, -120, -60), tuple(((view + 1) % 6, (view - 1) % 6) for view in range(6)))
ALONE = Rig((0,), ((NOBODY, NOBODY),))


def noise(*shape, key=0):
    return torch.randn(shape, generator=seeded("test", key))


def layout_of(frames, views, height=16, width=32):
    planes = torch.randint(256, (frames, views, PLANES, height, width), dtype=torch.uint8, generator=seeded("planes"))
    return Layout(planes, torch.eye(3).expand(views, 3, 3), torch.eye(4).expand(frames, 4, 4))


def untrained(method, compute=CPU, **settings):
    card = Card(method=method, backbone=BACKBONE, backbone_digest=None, clip=Clip(), yaws_deg=RING.yaws_deg, **settings)
    return Surround(Backbone.load(BACKBONE, compute), card)


def stirred(module):
    for number, weight in enumerate(module.parameters()):
        weight.data += 0.1 * weight.requires_grad * noise(*weight.shape, key=number)
    return module


@pytest.fixture(scope="module")
def stock():
    return UNet2DConditionModel.from_pretrained(BACKBONE, subfolder="unet", torch_dtype=torch.float32)


@pytest.fixture
def block():
    torch.manual_seed(0)
    return BasicTransformerBlock(16, 2, 8, cross_attention_dim=4)


@pytest.mark.parametrize(
    ("method", "stage", "frames", "rig"), [("frozendrive", "image", 1, ALONE), ("panacea", "video", 3, RING)]
)
def test_an_untrained_model_answers_exactly_as_the_stock_backbone(stock, method, stage, frames, rig):
    model, views, timestep = untrained(method, stage=stage), len(rig.yaws_deg), torch.tensor([500])
    noisy = noise(1, frames, views, 8, 4, 8)
    hints = model.hints(Layout.stacked([layout_of(frames, views)]), rig, [PROMPT], torch.ones(1), noisy[:, 0])
    expected = stock(noisy.flatten(0, 2), timestep, hints.text.expand(frames * views, -1, -1)).sample
    assert torch.equal(model.predict(noisy, timestep, hints).flatten(0, 2), expected)


def test_frozendrive_changes_only_the_decoders_self_attention_and_adds_no_weight(stock):
    unet = untrained("frozendrive").network.unet
    assert unet.state_dict().keys() == stock.state_dict().keys()
    joined = {name for name, processor in unet.attn_processors.items() if isinstance(processor, JoinedAttention)}
    assert joined == {name for name in stock.attn_processors if name.startswith("up_blocks") and ".attn1." in name}
    assert joined


def test_joined_attention_reads_all_views_of_its_own_sample_and_the_previous_frame(block):
    layer, processor, tokens, earlier = block.attn1, JoinedAttention(), noise(6, 5, 16), noise(6, 5, 16, key=1)
    joined = tokens.view(2, 15, 16)
    expected = [layer(joined, context) for context in (joined, torch.cat([joined, earlier.view(2, 15, 16)], 1))]
    layer.set_processor(processor)
    processor.views = 3
    with referring([processor], lambda: layer(earlier)):
        assert_close(layer(tokens).view(2, 15, 16), expected[1])
    assert_close(layer(tokens).view(2, 15, 16), expected[0])


def reach(layer, axes, clips=1):
    """[frame, view] pairs, or with several clips their first, whose tokens change the output of each image."""
    count = clips * axes.frames * len(axes.neighbours)
    tokens = noise(count, 2, 16)
    jacobian = torch.autograd.functional.jacobian(lambda x: layer(x, noise(count, 3, 4), axes).sum(2), tokens)
    return jacobian.abs().sum(4) > 0


@pytest.mark.parametrize(
    "table", [RING.neighbours, ((1, 2), (3, 0), (0, 4), (NOBODY, 1), (2, NOBODY)), ((NOBODY, NOBODY),) * 2]
)
def test_one_cross_view_layer_reaches_only_neighbours(block, table):
    reached = reach(stirred(AcrossViews(block)), Axes(2, torch.tensor(table), None)).any(3).any(1)
    own = torch.tensor(
        [[other == view or other in row for other in range(len(table))] for view, row in enumerate(table)]
    )
    assert torch.equal(reached, torch.block_diag(own, own))


def test_a_cross_frame_layer_reaches_one_place_of_one_view_and_only_in_a_linked_clip(block):
    axes = Axes(3, torch.tensor([[1, 1], [0, 0]]), torch.tensor([1.0, 0]))
    reached = reach(stirred(AcrossFrames(block)), axes, clips=2).view(24, 24)
    assert torch.equal(reached, torch.block_diag(torch.eye(4).repeat(3, 3), torch.eye(12)).bool())


def test_the_rarest_box_sets_a_pixels_weight():
    counts = torch.zeros(len(CLASSES)).index_put((torch.tensor([0, 3]),), torch.tensor([98.0, 2]))
    planes = torch.zeros(1, 1, PLANES, 4, 16, dtype=torch.uint8)
    planes[..., 0, :, :8] = planes[..., 3, :, 4:12] = planes[..., 10:, :, :] = 9
    assert rarity(planes, class_weights(counts), 4).flatten().tolist() == pytest.approx([100 / 98, 50, 50, 0])


@pytest.mark.parametrize("kind", ["epsilon", "v_prediction"])
def test_the_training_target_is_what_the_scheduler_takes_it_for(kind):
    scheduler, clean = DDIMScheduler(prediction_type=kind, clip_sample=False), noise(1, 4, 2, 2)
    noisy, timestep, target = noise_prediction_task(scheduler, clean, [seeded(3)])
    scheduler.set_timesteps(10)
    assert_close(scheduler.step(target, timestep[0], noisy).pred_original_sample, clean, atol=1e-3, rtol=0)


def test_every_count_of_solver_steps_makes_that_many_calls():
    scheduler = DDIMScheduler.from_pretrained(BACKBONE, subfolder="scheduler")
    for steps in (1, 7, 61):
        calls = []
        sample(lambda x, t, calls=calls: calls.append(int(t)) or x, noise(1, 1), scheduler, steps)
        assert (len(calls), calls[0]) == (steps, 999) and min(calls) >= 0


def test_the_small_backbone_is_a_stock_pipeline_that_samples_as_ours_does():
    pipeline, backbone = StableDiffusionPipeline.from_pretrained(BACKBONE), Backbone.load(BACKBONE, CPU)
    start, text = noise(1, 8, 4, 8), backbone.text(["Night."])
    expected = pipeline("Night.", 16, 32, 3, guidance_scale=1, latents=start, output_type="latent").images
    assert_close(sample(lambda x, t: backbone.unet(x, t, text).sample, start, backbone.scheduler, 3), expected)


def test_with_its_views_apart_frozendrive_samples_as_the_stock_controlnet_pipeline():
    model, layout, start = untrained("frozendrive", cross_view=False), layout_of(1, 6), noise(1, 1, 6, 8, 4, 8)
    stirred(model.network.controlnet), stirred(model.network.embedder)
    ours = model.solve(start, model.hints(Layout.stacked([layout]), RING, [PROMPT]), 3, model.card.guidance)
    theirs = stock_sampler(model.for_sampling(), layout)(3, latents=start[0, 0], output_type="latent")
    assert_close(ours[0, 0], theirs, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize(("method", "stage"), [("frozendrive", "image"), ("panacea", "video")])
def test_checkpointing_and_saving_change_nothing(method, stage, tmp_path):
    frames = 1 + (stage == "video")
    clips = [SurroundClip(noise(frames, 6, 8, 4, 8), layout_of(frames, 6), PROMPT)]
    plain, saving = (untrained(method, replace(CPU, gradient_checkpointing=on), stage=stage) for on in (False, True))
    stirred(plain.network)
    plain.save(tmp_path / "model")
    saving.take_weights(tmp_path / "model")
    for model in (plain, saving):
        layout_loss(model, clips, RING, [seeded(1)]).backward()
    gradients = [{n: w.grad for n, w in m.network.named_parameters() if w.requires_grad} for m in (plain, saving)]
    assert all(gradient.any() for gradient in gradients[0].values())
    assert_close(*gradients)


@pytest.mark.parametrize(
    ("recipe", "backbone", "trained"),
    [("frozendrive-full-448", 859_520_964, 361e6), ("panacea-full-video", 865_910_724, 563e6)],
)
def test_a_full_size_step_reaches_every_trained_weight(recipe, backbone, trained, monkeypatch):
    config = parse("sft", SftConfig, ["--config", recipe, "--scenes", "x", "--gradient_checkpointing", "false"])[0]
    monkeypatch.setattr(Compute, "torch_device", torch.device("meta"))
    monkeypatch.setattr(Compute, "dtype", torch.float32)
    monkeypatch.setattr(Compute, "autocast", lambda _: torch.set_grad_enabled(torch.is_grad_enabled()))
    clip, method = config.clip, config.surround.method
    model = random_surround(method, clip, config, config.surround.stage or "image")
    assert model.backbone.unet.num_parameters() == backbone
    weights = [weight for weight in model.network.parameters() if weight.requires_grad]
    assert sum(weight.numel() for weight in weights) == pytest.approx(trained, rel=0.01)
    latents = model.backbone.encode(torch.empty(1, 1, clip.height, clip.width, 3, dtype=torch.uint8))
    assert latents.shape[2:] == (4, clip.height // 8, clip.width // 8)
    planes = torch.empty(clip.frames, 6, PLANES, clip.height, clip.width, dtype=torch.uint8, device="meta")
    layout = replace(layout_of(clip.frames, 6).to("meta"), planes=planes)
    example = SurroundClip(latents.expand(clip.frames, 6, -1, -1, -1), layout, PROMPT)
    layout_loss(model, [example], RING, [seeded(0)], weights=torch.ones(10, device="meta")).backward()
    assert all(weight.grad is not None for weight in weights)
