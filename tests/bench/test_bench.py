import json
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from reindrive.bench import paper_size, sides
from reindrive.bench.arithmetic import calls_per_group
from reindrive.bench.baseline import StockWanVace
from reindrive.bench.scenes import plain_frame
from reindrive.bench.sides import Side
from reindrive.bench.suite import BY_DEFAULT
from reindrive.config.compute import Compute
from reindrive.config.seeds import seeded
from reindrive.generators.base import sample_latents
from reindrive.geometry import zbuffer
from reindrive.render import render_points
from reindrive.reward.judge import Architecture
from reindrive.rl.config import RlConfig
from reindrive.scene import Clip, Shot

SMALL_LOG = "--log.sweeps 6 --log.points 5000 --log.image_rows 64 --log.clip.frames 5 --log.clip.height 64"


def shrunk(monkeypatch, timesteps=2, **changes):
    """Keep every recipe, but for its size."""
    real = sides.recipe

    def recipe(*arguments):
        config = real(*arguments)
        if hasattr(config, "nft"):
            config = replace(config, nft=replace(config.nft, timesteps=min(config.nft.timesteps, timesteps)))
        return replace(config, **{key: value for key, value in changes.items() if hasattr(config, key)})

    monkeypatch.setattr(sides, "recipe", recipe)


def test_every_benchmark_runs_the_paper_sizes_code_and_says_what_it_scaled(cli, monkeypatch):
    monkeypatch.setattr(
        paper_size, "TRANSFORMER", {"num_attention_heads": 1, "ffn_dim": 32, "num_layers": 1, "vace_layers": [0]}
    )
    monkeypatch.setattr(paper_size, "VAE", {"base_dim": 4, "num_res_blocks": 1})
    judge = Architecture("vit_small_patch16_dinov3.lvd1689m", crop_px=16, layers=())
    shrunk(monkeypatch, 3, clip=Clip(5, 144, 176), group=4, solver_steps=3, architecture=judge)
    report = json.loads(cli("bench", "--size", "paper", "--device", "cpu", "--json", *SMALL_LOG.split()).out)
    results = {result["name"]: result for result in report["results"]}
    assert set(results) == {*BY_DEFAULT, "fuse"}
    for name, result in results.items():
        assert result["seconds"] > 0 and result["peak_memory_mb"] > 0
        assert sum(result["phases"].values()) == pytest.approx(1, abs=0.01)
        assert name in ("fuse", "gaussians") or result["speedup"] == result["baseline_seconds"] / result["seconds"]
    assert results["step"]["baseline_scaled_from"] == "2 of 4 samples and 2 of 3 trained timesteps"
    assert "scaled_from" not in results["step"]
    assert "rollout/encoder" in results["step"]["baseline_phases"] and "update/backward" in results["step"]["phases"]


def test_time_to_quality_measures_both_sides_from_one_start(cli, scenarios, monkeypatch):
    shrunk(monkeypatch, clip=Clip(5, 48, 80), group=3, solver_steps=2, completion="mirror")
    options = f"--race.scenarios {scenarios} --race.steps 2 --race.evaluate_every 1 --json"
    (result,) = json.loads(cli("bench", "time-to-quality", *options.split()).out)["results"]
    ours, theirs = ([point["vehicle_error"] for point in result[key]] for key in ("curve", "baseline_curve"))
    assert ours[0] == theirs[0] and len(theirs) == 3
    assert result["reached"] == (ours[-1] <= min(theirs[1:]))
    assert (result["speedup"] is not None) == (result["reached"] and min(theirs[1:]) < theirs[0])


def test_a_wrong_name_or_a_size_that_cannot_finish_is_refused(cli, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert "Did you mean 'rollout'" in cli("bench", "rolout", code=2).err
    assert "without a GPU" in cli("bench", "--size", "paper", code=2).err


def test_the_baseline_samples_what_we_sample(nano, condition):
    stock = StockWanVace.load("nano", nano.compute)
    theirs, ours = (sample_latents(g, g.prepare(condition), [seeded(0), seeded(1)], 3) for g in (stock, nano))
    assert_close(theirs, ours, atol=1e-3, rtol=0)


@pytest.mark.parametrize("is_baseline", [False, True])
def test_the_counted_calls_are_those_that_a_step_makes(condition, monkeypatch, is_baseline):
    shrunk(monkeypatch, group=4, solver_steps=2)
    side, calls = Side("nano", Compute(device="cpu"), is_baseline), Counter()
    config = side.config("rl", RlConfig)
    config = replace(config, reward=replace(config.reward, threshold=0.5))

    def count(_, __, output):
        calls["forward and backward" if output[0].requires_grad else "forward"] += len(output[0])

    with side.trainer(config, [condition]) as trainer:
        trainer.policy.generator.network.register_forward_hook(count)
        for trainer.run.step in (1, 2):
            calls.clear()
            trainer.step(trainer.run.step)
    assert calls == {name: calls_per_group(config)[name] for name in ("forward", "forward and backward")}


def test_the_renderer_with_its_culling_draws_what_the_plain_one_draws(street, monkeypatch):
    monkeypatch.setattr(zbuffer, "BLOCK", 256)
    shot = Shot.of(street, Clip(1, 480, 832), start=30)
    cloud, canvas = zbuffer.Cloud(street.static.xyz), zbuffer.Canvas(shot.camera, 2.4)
    assert sum(len(depth) for *_, depth in cloud.placed(canvas, street.camera_from_world("front", 30))) < 0.8 * len(
        cloud
    )
    ours, plain = render_points(street, shot).rgb[0], plain_frame(street, shot, 30)
    assert plain.any(-1).float().mean() > 0.2
    assert (ours != plain).any(-1).float().mean() < 1e-3  # a point on a pixel's edge may round either way


def test_bench_imports_on_a_bare_gpu_node():
    absent = ["av", "datasets", "ultralytics", "deepspeed", "pyarrow", "google_crc32c", "trimesh", "scenariogeneration"]
    code = f"import sys; sys.modules.update(dict.fromkeys({absent})); import reindrive.bench.suite"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
