import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import torch
from datasets import load_from_disk
from safetensors.torch import load_file

from reindrive.cli import COMMANDS, main
from reindrive.config.compute import Compute
from reindrive.config.seeds import seeded
from reindrive.data_builders.cases import CaseConfig, build_cases
from reindrive.generators.base import sample_latents
from reindrive.generators.lora import find_adapter, load_adapter
from reindrive.generators.wan import WanVace
from reindrive.media import read_video
from reindrive.reward.judge import Judge

FEW = ("--steps", 4, "--batch", 2, "--clips.per_scene", 2, "--clips.variants", 1, "--warmup_steps", 0)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    assert "--config" in capsys.readouterr().out


def test_inspect_prints_one_json_object_and_draws_a_picture(cli, stored_street, street, tmp_path):
    result = json.loads(cli("inspect", stored_street, "--json").out)
    assert (result["frames"], result["cameras"]) == (49, ["front", "front_left", "front_right"])
    assert (len(result["actors"]), result["points"]) == (len(street.actors), street.point_count)
    assert (tmp_path / result["picture"]).read_bytes().startswith(b"\x89PNG")


def test_a_preview_is_the_condition_to_the_last_bit(cli, scenarios, tmp_path):
    cli("preview", "--scenarios", scenarios, "--output", "out")
    for case in build_cases(CaseConfig(scenarios=str(scenarios))):
        assert torch.equal(read_video(tmp_path / f"out/{case.scenario.name}.mp4"), case.condition.control[0])


def test_full_fine_tuning_trains_main_and_vace_blocks(cli, stored_street, nano):
    cli("sft", "--scenes", stored_street, *FEW)
    before, after = nano.network.state_dict(), WanVace.load("runs/sft", nano.compute).network.state_dict()
    for name in ("blocks.1.ffn.net.2.weight", "vace_blocks.0.ffn.net.2.weight"):
        assert 0 < (after[name] - before[name]).abs().max() < 0.01


def test_lora_fine_tuning_leaves_an_adapter_and_the_same_model_merged(cli, stored_street, nano, condition):
    cli("sft", "--scenes", stored_street, "--train", "lora", "--learning_rate", "1e-3", *FEW)

    def sample(generator):
        return sample_latents(generator, generator.prepare(condition), [seeded(0)], 2)

    base, merged = sample(nano), sample(WanVace.load("runs/sft", Compute(precision="fp32", device="cpu")))
    load_adapter(nano.pipeline, find_adapter("runs/sft"))
    assert (sample(nano) - merged).abs().mean() < 0.05 * (merged - base).abs().mean()


@pytest.mark.parametrize(("more", "column"), [((), "track"), (("synthetic:2",), "scene")])
def test_triplets_are_graded_and_split_by_scene_or_else_by_track(cli, stored_street, more, column):
    result = json.loads(cli("triplets", "--scenes", stored_street, *more, "--clips_per_scene", 4, "--json").out)
    errors = result["error_by_stride"]
    assert errors["1"] < errors["2"] < errors["4"]
    splits = load_from_disk("runs/triplets")
    assert not set(splits["train"][column]) & set(splits["validation"][column])
    row = splits["validation"][0]
    assert row["best"].size == row["worst"].size
    assert row["best"].tobytes() != row["worst"].tobytes()


def test_a_fine_tuned_judge_stores_its_trained_backbone(cli, stored_street):
    cli("triplets", "--scenes", stored_street, "--clips_per_scene", 3)
    tiny = "--architecture.backbone test_vit --architecture.pretrained false --architecture.crop_px 32"
    command = f"judge --triplets runs/triplets --steps 3 --batch 4 {tiny} --architecture.layers [1]".split()
    cli(*command, "--output", "frozen")
    cli(*command, "--output", "tuned", "--architecture.fine_tune", "true")
    name = "backbone.blocks.0.mlp.fc1.weight"
    frozen, tuned = (load_file(f"{folder}/judge.safetensors")[name] for folder in ("frozen", "tuned"))
    assert 0 < (tuned - frozen).abs().max() < 0.01
    assert torch.equal(Judge.load("tuned").state_dict()[name], tuned)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("import nowhere --output out", "nowhere does not exist"),
        ("import . --output out", "not a stored scene"),
        ("inspect synthetic:x", "whole number"),
        ("inspect synthetic:1 --camera rear", "unknown camera 'rear'"),
        ("rl --clip.frames 10", "must be 4k+1, up to 1001; use 9 or 13"),
        ("rl --clip.width 100", "multiple of 16"),
        ("rl --group 1", "use 2 or more"),
        ("rl --stpes 3", "--stpes"),
        ("rl --steps many", "steps"),
        ("rl --config papr", "Did you mean 'paper'"),
        ("rl --scenarios none.yaml", "none.yaml does not exist"),
        ("rl --scenarios none.yaml --reward.function no.such:thing", "cannot import reward.function"),
        ("sft --scenes synthetic:1 --model /no/such", "model '/no/such'"),
        ("sft --scenes synthetic:1 --clip.frames 53", "synthetic:1 has 49 frames"),
        ("sft --scenes synthetic:1 --max_grad_norm 0", "nothing would train"),
        ("rl --scenarios none.yaml --reward.function json", "cannot be called"),
        ("inspect synthetic:1 --output .", "is a folder"),
        ("judge --triplets nowhere", "triplets.json"),
        ("generate --scenarios nano --output out --adapter nowhere", "adapter nowhere"),
    ],
)
def test_a_mistake_exits_2_with_a_short_message_and_writes_nothing(cli, tmp_path, command, words):
    captured = cli(*command.split(), code=2)
    assert words in captured.err
    assert captured.out == "" and len(captured.err.splitlines()) <= 8
    assert not list(tmp_path.iterdir())


def test_all_problems_are_named_together_before_any_model_loads(cli, stored_street, tmp_path, monkeypatch):
    monkeypatch.delattr(WanVace, "load")
    monkeypatch.delattr(Judge, "load")
    (tmp_path / "set.yaml").write_text(
        f"scenarios:\n- {{name: a, scene: {stored_street}, edits: [spin: {{actor: 99, degrees: 9}}]}}\n"
        f"- {{name: b, scene: {stored_street}, start: 45}}\n- {{name: c, scene: gone}}\n"
        f"- {{name: sky, scene: {stored_street}, edits: [shift: {{actor: ego, up_m: 200}}]}}\n"
    )
    message = cli("rl", "--scenarios", "set.yaml", "--judge", "nobody", code=2).err
    for words in ("judge 'nobody'", "set.yaml:2, scenario 'a': unknown actor '99'", "frames 45 to 53", "gone does not"):
        assert words in message
    assert "set.yaml:5, scenario 'sky': no vehicle" in message


class GatedHub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(401)
        self.send_header("X-Error-Code", "GatedRepo")
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.mark.parametrize("offline", ["0", "1"])
def test_a_gated_or_unreachable_model_gets_a_message_with_the_fix(scenarios, tmp_path, offline):
    with HTTPServer(("127.0.0.1", 0), GatedHub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        endpoint = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_OFFLINE": offline}
        command = [sys.executable, "-m", "reindrive", "generate", "--scenarios", scenarios, "--output", "out"]
        environment = os.environ | endpoint | {"HF_HOME": str(tmp_path / "hub"), "NO_PROXY": "127.0.0.1"}
        done = subprocess.run([*command, "--model", "some/model"], cwd=tmp_path, env=environment, capture_output=True)
        hub.shutdown()
    message = done.stderr.decode()
    assert done.returncode == 2
    assert "model 'some/model'" in message and "hf auth login" in message and "Traceback" not in message
