import json
import re
import shlex
import textwrap
import tomllib
from collections import Counter
from dataclasses import replace
from pathlib import Path

from pycocotools.coco import COCO
from safetensors.torch import load_file

from reindrive.cli import COMMANDS
from reindrive.data_builders import triplets
from reindrive.media import read_video
from reindrive.nano import train
from reindrive.scene.edits import EDITS
from reindrive.scene.scenarios import read_scenarios

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_kitti_tutorial_runs_as_written(data, cli, tmp_path):
    (tmp_path / "kitti").symlink_to(data / "kitti")
    (tmp_path / "scenarios.yaml").write_text(blocks("kitti.md", "yaml")[0])
    for line in "".join(blocks("kitti.md", "sh")).splitlines():
        cli(*shlex.split(line)[1:])
    for name in ("spin", "drift-1", "drift-2", "cyclist"):
        assert read_video(tmp_path / f"previews/{name}.mp4").shape == (9, 480, 832, 3)
        assert read_video(tmp_path / f"videos/{name}.mp4").shape == (9, 64, 112, 3)
    assert json.loads((tmp_path / "runs/judge/judge.json").read_text())["scores"]["accuracy"] > 0.7
    summary = json.loads((tmp_path / "runs/rl/summary.json").read_text())
    assert set(summary["after"]) == {"win_probability"}
    assert summary["model"] == str(tmp_path / "runs/sft/model")
    assert all(w.any() for w in load_file(tmp_path / "runs/rl/adapter/pytorch_lora_weights.safetensors").values())
    coco = COCO(tmp_path / "videos/coco.json")
    assert len(coco.imgs) == 36 and all((tmp_path / "videos" / i["file_name"]).is_file() for i in coco.imgs.values())
    added = Counter(coco.cats[box["category_id"]]["name"] for box in coco.anns.values() if box["actor_id"] == "new-1")
    assert added == {"car": 18, "cyclist": 9}
    evaluation = json.loads((tmp_path / "runs/evaluation/evaluation.json").read_text())
    assert [video["scenario"] for video in evaluation["protocols"]["scenarios"]["videos"]] == ["cyclist"]
    assert "<video" in (tmp_path / "runs/evaluation/report.html").read_text()


def test_the_examples_of_scenarios_are_valid(tmp_path):
    for example in blocks("scenarios.md", "yaml"):
        head = "" if example.startswith("scenarios") else "scenarios:\n- name: a\n  scene: b\n  edits:\n"
        (tmp_path / "set.yaml").write_text(head + textwrap.indent(example, "  "))
        assert read_scenarios(str(tmp_path / "set.yaml"))
    assert set(re.findall(r"^\| `(\w+)` \|", (DOCS / "scenarios.md").read_text(), re.MULTILINE)) >= set(EDITS)


def test_retraining_gives_a_model_and_a_judge_that_rl_takes(cli, scenarios, monkeypatch):
    monkeypatch.setattr(train, "SFT", replace(train.SFT, batch=4))
    monkeypatch.setattr(triplets, "_require_graded", lambda _: None)  # after a few steps, every stride is as bad
    made = json.loads(cli("nano", "--scale", 0.001, "--json").out)
    options = ("--scenarios", scenarios, "--steps", 1, "--group", 2, "--json")
    assert json.loads(cli("rl", "--model", made["model"], "--judge", made["judge"], *options).out)["steps"] == 1
    assert "scale: 0.001 -> 1.0" in cli("nano", "--install", "true", code=2).err


def test_the_architecture_page_has_the_import_contracts_rows_and_every_commands_function():
    page = (DOCS / "architecture.md").read_text()
    (contract,) = tomllib.loads((DOCS.parent / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    rows = re.findall(r"^\| (`.*?`) \|", page.split("## Packages")[1].split("## ")[0], re.MULTILINE)
    assert [row.replace("`", "").replace(",", " |") for row in rows] == contract["layers"]
    for name, command in COMMANDS.items():
        module, function = command.function.split(":")
        assert f"| `{name}` | `reindrive.{module}` | `{function}(" in page


def test_links_between_pages_lead_to_a_file_and_a_heading():
    for page in (DOCS.parent / "README.md", *DOCS.glob("*.md")):
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (file or page.name)
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], (page.name, anchor)
