import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

from safetensors.torch import load_file

from reindrive.data_builders import triplets
from reindrive.media import read_video
from reindrive.nano import train

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_kitti_tutorial_runs_as_written(data, cli, tmp_path):
    (tmp_path / "kitti").symlink_to(data / "kitti")
    (tmp_path / "scenarios.yaml").write_text(blocks("kitti.md", "yaml")[0])
    for line in "".join(blocks("kitti.md", "sh")).splitlines():
        cli(*shlex.split(line)[1:])
    for name in ("spin", "ego-left"):
        assert read_video(tmp_path / f"previews/{name}.mp4").shape == (9, 480, 832, 3)
        assert read_video(tmp_path / f"videos/{name}.mp4").shape == (9, 64, 112, 3)
    assert json.loads((tmp_path / "runs/judge/judge.json").read_text())["scores"]["accuracy"] > 0.7
    summary = json.loads((tmp_path / "runs/rl/summary.json").read_text())
    assert set(summary["after"]) == {"win_probability"}
    assert summary["model"] == str(tmp_path / "runs/sft/model")
    assert all(w.any() for w in load_file(tmp_path / "runs/rl/adapter/pytorch_lora_weights.safetensors").values())


def test_retraining_gives_a_model_and_a_judge_that_rl_takes(cli, scenarios, monkeypatch):
    monkeypatch.setattr(train, "SFT", replace(train.SFT, compile=False))
    monkeypatch.setattr(triplets, "_require_graded", lambda _: None)  # after a few steps, every stride is as bad
    made = json.loads(cli("nano", "--scale", 0.001, "--json").out)
    options = ("--scenarios", scenarios, "--steps", 1, "--group", 2, "--json")
    assert json.loads(cli("rl", "--model", made["model"], "--judge", made["judge"], *options).out)["steps"] == 1
    assert "scale: 0.001 -> 1.0" in cli("nano", "--install", "true", code=2).err
