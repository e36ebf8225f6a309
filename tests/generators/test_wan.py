from types import MethodType

import pytest
import torch
from diffusers import WanVACEPipeline
from safetensors.torch import save_file
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from reindrive.bench.arithmetic import CPU_ATTENTION
from reindrive.bench.baseline import StockWanVace
from reindrive.config.compute import Compute
from reindrive.config.errors import UserError
from reindrive.config.files import WEIGHTS
from reindrive.config.seeds import seeded
from reindrive.diffusion import draw_noise
from reindrive.generators.base import sample_latents
from reindrive.generators.lora import Lora, LoraSize, find_adapter, load_adapter
from reindrive.generators.wan import WanVace, find_model
from reindrive.media import to_pil

STEPS = 4


def stock_pipeline():
    return WanVACEPipeline.from_pretrained(find_model("nano"), dtype=torch.float32)


def stock_sample(pipeline, condition, noise, output_type="latent"):
    return pipeline(
        prompt=condition.prompt,
        video=list(map(to_pil, condition.control[0])),
        reference_images=[to_pil(condition.reference[0])],
        height=64,
        width=112,
        num_frames=9,
        num_inference_steps=STEPS,
        guidance_scale=1.0,
        latents=noise,
        output_type=output_type,
    ).frames


def trained_lora(generator, size=LoraSize(rank=4, alpha=12), scale=0.02):  # noqa: B008
    lora = Lora(generator.network, size, seed=0)
    for name, weight in lora.weights.items():
        if "lora_B" in name:
            weight.data.copy_(scale * torch.randn(weight.shape, generator=seeded(name)))
    return lora


def test_our_batched_sampler_matches_the_stock_pipeline(nano, condition):
    prepared, stock = nano.prepare(condition), stock_pipeline()
    ours = sample_latents(nano, prepared, [seeded(member) for member in range(5)], STEPS)
    noise = draw_noise(prepared.latent_shape, [seeded(4)])
    assert_close(ours[4:], stock_sample(stock, condition, noise), atol=1e-3, rtol=0)
    video = stock_sample(stock, condition, noise, "pt").permute(0, 1, 3, 4, 2) * 255
    assert_close(nano.decode(ours)[4:].float(), video, atol=0.6, rtol=0)
    assert prepared.text.shape[1] < 10


def test_stock_diffusers_reproduces_the_policy_from_our_export(nano, condition, tmp_path):
    prepared, stock = nano.prepare(condition), stock_pipeline()
    base = sample_latents(nano, prepared, [seeded(0)], STEPS)
    trained_lora(nano).export(tmp_path)
    ours = sample_latents(nano, prepared, [seeded(0)], STEPS)
    stock.load_lora_weights(tmp_path)
    assert_close(
        ours, stock_sample(stock, condition, draw_noise(prepared.latent_shape, [seeded(0)])), atol=1e-3, rtol=0
    )
    assert (ours - base).abs().mean() > 0.01


def test_the_base_is_bf16_and_adapters_stay_fp32_through_export_and_load(condition, tmp_path):
    trained, loaded = (WanVace.load("nano", Compute(precision="bf16", device="cpu")) for _ in range(2))
    lora = trained_lora(trained)
    lora.export(tmp_path)
    load_adapter(loaded.pipeline, find_adapter(str(tmp_path)))
    weights = dict(loaded.network.named_parameters())
    assert_close({name: weights[name] for name in lora.weights}, lora.snapshot(), atol=0, rtol=0)
    assert weights["blocks.0.attn1.to_q.base_layer.weight"].dtype == torch.bfloat16
    for name in ("blocks.0.attn1.to_q.lora_B.default.weight", "condition_embedder.time_embedder.linear_1.weight"):
        assert weights[name].dtype == torch.float32
    assert any(name.startswith("vace_blocks") for name in lora.weights)


def test_bf16_stays_close_to_fp32(nano, condition):
    fast = WanVace.load("nano", Compute(precision="bf16", device="cpu"))
    exact, rounded = (
        g.decode(sample_latents(g, g.prepare(condition), [seeded(0)], STEPS)).float() for g in (nano, fast)
    )
    assert 0 < (exact - rounded).abs().mean() < 1.5


def test_compiled_blocks_give_the_same_prediction_and_see_swapped_weights_without_recompiling(nano, condition):
    compiled = WanVace.load("nano", Compute(precision="fp32", device="cpu", compile=True))
    prepared = nano.prepare(condition)
    inputs = (draw_noise(prepared.latent_shape, [seeded(0)]), torch.tensor([700.0]), prepared)
    plain, lora = trained_lora(nano), trained_lora(compiled)
    halved = {name: weight / 2 for name, weight in lora.snapshot().items()}
    with torch.no_grad():
        assert_close(compiled.predict(*inputs), nano.predict(*inputs), atol=1e-3, rtol=0)
    with torch.compiler.set_stance("fail_on_recompile"), lora.using(halved), plain.using(halved):
        assert_close(compiled.predict(*inputs), nano.predict(*inputs), atol=1e-3, rtol=0)


def test_encoding_puts_the_reference_first_and_decoding_strips_it(nano, street, shot):
    video = shot.recorded_video(street)[None]
    latents = nano.encode(video, torch.zeros_like(video[:, 0]))
    assert latents.shape == (1, 16, 4, 16, 28)
    assert -10 * (nano.decode(latents) / 255 - video / 255).square().mean().log10() > 24
    assert nano.grid.latent_frame(torch.arange(9)).tolist() == [1, 2, 2, 2, 2, 3, 3, 3, 3]


def test_an_adapter_of_another_model_is_refused(nano, tmp_path):
    layer = "transformer.blocks.0.attn1.to_q"
    shapes = {f"{layer}.lora_A.weight": (4, 1536), f"{layer}.lora_B.weight": (1536, 4)}
    save_file({name: torch.zeros(shape) for name, shape in shapes.items()}, tmp_path / "other.safetensors")
    with pytest.raises(UserError, match="the model that this adapter was trained on"):
        load_adapter(nano.pipeline, tmp_path / "other.safetensors")


def test_the_bundled_weights_fit_their_budget():
    assert sum(path.stat().st_size for path in WEIGHTS.rglob("*") if path.is_file()) < 43e6


def test_the_gpu_default_of_compiled_bf16_blocks_with_recomputation_gives_the_plain_gradient(nano, condition):
    fast = WanVace.load("nano", Compute(precision="bf16", device="cpu", compile=True, gradient_checkpointing=True))
    prepared, gradients = nano.prepare(condition), []
    noisy = draw_noise(prepared.latent_shape, [seeded(0)])
    for generator in (nano, fast):
        lora = trained_lora(generator)
        generator.predict(noisy, torch.tensor([700.0]), prepared).square().mean().backward()
        gradients.append(torch.cat([weight.grad.flatten() for weight in lora.weights.values()]))
    assert torch.cosine_similarity(*gradients, dim=0) > 0.99


def test_a_rollout_sees_an_update_that_merging_into_bf16_or_peft_would_round_away(nano, condition):
    def effect(generator, lora):
        prepared, seeds = generator.prepare(condition), lambda: [seeded(member) for member in range(6)]
        moved = sample_latents(generator, prepared, seeds(), 2)
        with lora.using({name: 0 * weight for name, weight in lora.weights.items()}):
            return (moved - sample_latents(generator, prepared, seeds(), 2)).flatten()

    exact = effect(nano, trained_lora(nano, LoraSize(16, 32), 1.5e-4))
    kept = {}
    for kind in (WanVace, StockWanVace):
        generator = kind.load("nano", Compute(precision="bf16", device="cpu"))
        lora = trained_lora(generator, LoraSize(16, 32), 1.5e-4)
        layer = generator.network.blocks[0].ffn.net[2]
        base = layer.base_layer.weight
        assert ((base + layer.get_delta_weight("default")).bfloat16() == base).float().mean() > 0.75
        if kind is StockWanVace:
            generator.restore_peft()
            generator.solve = MethodType(WanVace.solve, generator)
            generator.prepare = MethodType(WanVace.prepare, generator)
        kept[kind] = float(effect(generator, lora) @ exact / (exact @ exact))
    print(kept)
    assert 0.8 < kept[WanVace] < 1.2
    assert kept[StockWanVace] < 0.6


@pytest.mark.parametrize("options", [{}, {"keep_attention": False}, {"gradient_checkpointing": False}])
def test_our_blocks_give_the_gradient_of_stock_blocks_and_stock_peft(condition, options):
    compute = Compute(precision="fp32", device="cpu", **{"gradient_checkpointing": True} | options)
    gradients, attentions = [], []
    for kind in (WanVace, StockWanVace):
        generator = kind.load("nano", compute)
        lora, prepared = trained_lora(generator), generator.prepare(condition)
        if kind is StockWanVace:
            generator.restore_peft()
        loss = generator.predict(draw_noise(prepared.latent_shape, [seeded(0)]), torch.tensor([700.0]), prepared)
        with FlopCounterMode(display=False, custom_mapping=CPU_ATTENTION) as counter:
            loss.square().mean().backward()
        attentions.append(next(iter(CPU_ATTENTION)) in counter.get_flop_counts()["Global"])
        gradients.append(torch.cat([weight.grad.flatten() for weight in lora.weights.values()]))
    assert (gradients[0] - gradients[1]).norm() < 1e-3 * gradients[1].norm()
    assert attentions == [not compute.keep_attention, compute.gradient_checkpointing]
