"""`reindrive sft` for surround-view models."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from reindrive.config.files import WEIGHTS
from reindrive.generators.surround.card import WEIGHTS_FILE
from reindrive.generators.surround.model import Surround
from reindrive.logs.synthetic import read_unswept

TINY = "--scenes synthetic:3+ring --clip.height 16 --clip.width 32 --batch 2 --precision fp32 --optimizer adam"


@pytest.fixture
def sft(cli, tmp_path_factory):
    def run(recipe, options, code=0):
        cache = tmp_path_factory.getbasetemp() / "surround-clips"
        return cli("sft", "--config", recipe, *TINY.split(), "--cache", cache, *options.split(), code=code)

    return run


def weights(run):
    return load_file(Path(run) / "model" / WEIGHTS_FILE)


@pytest.mark.parametrize("tuned", [False, True])
def test_the_backbone_is_bit_identical_after_training_unless_it_is_tuned(sft, monkeypatch, tuned):
    saved, save = [], Surround.save
    monkeypatch.setattr(Surround, "save", lambda model, folder: saved.append(model) or save(model, folder))
    said = sft("frozendrive", f"--steps 3 --output run --surround.tune_backbone {tuned}").err
    before = load_file(WEIGHTS / "models/nano-sd/unet/diffusion_pytorch_model.safetensors")
    after = saved[0].backbone.unet.state_dict()
    assert after.keys() == before.keys()
    assert all(torch.equal(after[key], before[key].float()) for key in before) != tuned
    assert any(key.startswith("unet.") for key in weights("run")) == tuned
    assert weights("run")["embedder.conv_out.weight"].any()
    categories = [actor.category for actor in read_unswept("synthetic:3+ring").actors]
    assert f"car {len(categories) / categories.count('car'):.2f}" in said


def test_a_resumed_run_in_smaller_passes_ends_with_the_same_weights(sft):
    steady = "--decay_share 0 --adam_epsilon 1e-3"
    sft("frozendrive", f"--steps 3 --output whole {steady}")
    for steps in (1, 3):
        sft("frozendrive", f"--steps {steps} --micro_batch 1 --output parts {steady}")
    assert_close(weights("parts"), weights("whole"), atol=1e-6, rtol=0)
    sft("frozendrive", f"--steps 3 --output plain --surround.rare_weight 0 {steady}")
    key = "controlnet.controlnet_mid_block.weight"
    assert not torch.equal(weights("plain")[key], weights("whole")[key])


def test_the_video_stage_goes_on_from_the_image_stage_and_remembers_what_it_lacked(sft, cli):
    shutil.copytree(WEIGHTS / "models/nano-sd", "backbone")
    sft("panacea", "--steps 1 --model backbone --without MAP --output runs/panacea")
    sft("panacea-video", "--steps 1 --learning_rate 1e-9 --output video")
    image, video = weights("runs/panacea"), weights("video")
    assert {key.split(".")[0] for key in video.keys() - image.keys()} == {"across_frames", "first_frame"}
    assert_close({key: video[key] for key in image}, image, atol=1e-8, rtol=0)
    card = json.loads(Path("video/model/surround.json").read_text())
    assert (card["stage"], card["without"], card["solver_steps"]) == ("video", ["map"], 10)
    generate = ["generate", "--scenarios", "surround", "--output", "out", "--model"]
    assert "no video stage" in cli(*generate, "runs/panacea", "--first_frame", "recorded", code=2).err
    shutil.rmtree("backbone/vae")
    assert "gone or now holds other weights" in cli(*generate, "video", code=2).err


@pytest.mark.parametrize(
    ("recipe", "options", "message"),
    [
        ("panacea-video", "--model nano-sd", "goes on from the image stage"),
        ("frozendrive", "--surround.stage single", "is Panacea's"),
        ("frozendrive", "--model panacea", "another surround.method"),
        ("panacea", "--model panacea", "weights that this run would drop"),
        ("frozendrive", "--model nano", "not a Stable Diffusion folder"),
        ("frozendrive", "--train lora", "train is an option of Wan-VACE"),
        ("frozendrive", "--without lidra", "Did you mean 'lidar'"),
        ("frozendrive", "--scenes synthetic:1 synthetic:2+ring", "another set of cameras"),
        ("frozendrive", "--surround.method null", "give --surround.method"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(sft, recipe, options, message):
    assert message in sft(recipe, f"--output run {options}", code=2).err
    assert not Path("run").exists()


def test_a_log_that_lacks_what_a_method_reads_is_told_what(sft, data):
    frame = f"--scenes {data}/waymo/pvps_data_one_frame.tfrecord --clip.frames 1 --steps 1"
    assert "has no map and no LiDAR points, which frozendrive reads" in sft("frozendrive", frame, code=2).err
    assert "`--without map`" in sft("panacea", frame, code=2).err
    sft("panacea", f"{frame} --without map")
