"""Every command in the README and the docs parses, and those that a laptop can run are run, cut to a small size."""

import pkgutil
import re
import shlex
import shutil
from pathlib import Path
from typing import get_type_hints

import pytest
from torchvision.transforms.functional import gaussian_blur

from reindrive.cli import COMMANDS, main
from reindrive.config.command import parse
from reindrive.config.files import WEIGHTS
from reindrive.media import read_video, write_video
from reindrive.reward.judge import find_judge

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ONLY_PARSED = re.compile(
    r"--config (\S*paper|\S*full|low-memory|8-gpu)|runs/(paper|full|completion)"  # real weights, or a GPU
    r"|(--config |runs/)(frozendrive|panacea)"  # half a minute each; the test_surround.py files run them small
    r"|^(bench|nano|traffic|audit)|--config footage"  # minutes each; their packages' tests run them small
)
TINY = "--clip.frames 5 --completion mirror"
SMALL = {
    "rl": f"--steps 1 --group 2 {TINY}",
    "generate": "--completion mirror",
    "preview": "--completion mirror",
    "mine": "--completion mirror",
    "evaluate": "--completion mirror --protocols scenarios --networks.detector none",
    "score": "--frames 1",
}
STAND_INS = {"ood": "my.yaml", "scenes/10023947602400723454_1120_000_1140_000": "scenes/123_000_020"}
"""For a set of twenty scenarios, and for a log that may not be shipped."""


def commands(page):
    """The arguments of each `reindrive` command in the page's shell blocks."""
    script = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)).replace("\\\n", " ")
    for line in re.split(r"\n|&&", script.replace("python -m reindrive.rl.train ", "reindrive rl ")):
        words = shlex.split(line.replace("python -m reindrive.rl.train", "reindrive rl"), comments=True)
        if "reindrive" in words and "--help" not in words and words[0] != "pip":
            yield words[words.index("reindrive") + 1 :]


def runnable(page):
    return [words for words in commands(page) if not ONLY_PARSED.search(" ".join(words))]


def test_every_command_in_the_docs_has_valid_options(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(WEIGHTS / "completion/nano", "runs/completion")
    seen = set()
    for name, *options in (words for page in PAGES for words in commands(page)):
        function = pkgutil.resolve_name(f"reindrive.{COMMANDS[name].function}")
        parse(name, get_type_hints(function)["config"], options)
        seen.add(name)
    assert seen == set(COMMANDS)


@pytest.fixture(scope="module")
def desk(tmp_path_factory, data, stored_street, scenarios):
    """What the pages take a reader to have."""
    folder = tmp_path_factory.mktemp("desk")
    for place in ("street", "scenes/street", "scenes/copy"):
        shutil.copytree(stored_street, folder / place)
    for name in ("scenarios", "my", "cut_in"):
        shutil.copy(scenarios, folder / f"{name}.yaml")
    shutil.copytree(WEIGHTS / "models/nano", folder / "runs/sft/model")
    shutil.copytree(find_judge("nano"), folder / "runs/judge")
    shutil.unpack_archive(ROOT / "tests/oracles/waymo.zip", folder / "made-up")
    (folder / "waymo/training").mkdir(parents=True)
    for name in ("far", "segment-123_000_020_with_camera_labels"):
        shutil.copy(folder / f"made-up/{name}.tfrecord", folder / "waymo/training")
    (folder / "waymo/pvps_data_one_frame.tfrecord").symlink_to(data / "waymo/pvps_data_one_frame.tfrecord")
    (folder / "kitti").symlink_to(data / "kitti")
    sharp = read_video(data / "dashcam/test_video.mp4")[:2, ::2, ::2]
    soft = gaussian_blur(sharp.permute(0, 3, 1, 2), 7).permute(0, 2, 3, 1)
    for name, video in {"a": sharp, "b": soft, "c": sharp.flip(3), "before/a": soft, "after/a": sharp}.items():
        write_video(folder / f"{name}.mp4", video, 25)
    assert main(["rl", "--scenarios", str(scenarios), "--output", str(folder / "runs/rl"), *SMALL["rl"].split()]) == 0
    return folder


@pytest.mark.parametrize("page", [p for p in PAGES if runnable(p) and p.name != "kitti.md"], ids=lambda p: p.name)
def test_a_page_can_be_followed(page, desk, cli, tmp_path):
    """The KITTI tutorial runs as it is written, in test_docs.py."""
    shutil.copytree(desk, tmp_path, symlinks=True, dirs_exist_ok=True)
    lines = runnable(page)
    if any(words[0] == "rl" and "--output" not in words for words in lines):
        shutil.rmtree("runs/rl")
    if any(words[0] == "scenario" for words in lines):
        Path("cut_in.yaml").unlink()
    for name, *options in lines:
        options = [STAND_INS.get(word, word) for word in options]
        if "--scenes" in options:  # the made-up logs are too short for a clip
            at = options.index("--scenes") + 1
            options[at : at + 1] = ["scenes/street", *["scenes/copy"] * (name == "rl")]
        if name == "rl" and "--scenarios" not in options and "--config" not in options:
            options += ["--scenarios", "scenarios.yaml"]
        cli(name, *options, *("" if "freegen" in options else SMALL.get(name, "")).split())
        for option in {"--output", "--report"} & set(options):
            written = Path(options[options.index(option) + 1])
            assert written.is_file() or any(written.iterdir())
