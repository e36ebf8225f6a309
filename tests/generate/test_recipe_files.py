import pytest

from reindrive.config.command import parse
from reindrive.config.errors import UserError
from reindrive.rl.config import NftConfig, RlConfig
from reindrive.scene import Clip

CLEAN = """\
output: "007"
scenes: ["synthetic:1"]
learning_rate: 0.00001
steps: 100
shuffle_rewards: true
clip:
  frames: 13
nft: {credit: video}
"""


def read(folder, content, *options):
    (folder / "mine.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
    return parse("rl", RlConfig, ["--config", str(folder / "mine.yaml"), *options])[0]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("0.00001", "1e-5").replace("100", "1e2"),
        CLEAN.replace("100", "0100").replace('"', ""),
        CLEAN.upper().replace("SYNTHETIC", "synthetic"),
        CLEAN.replace("learning_rate", "learning-rate").replace("true", "Yes"),
        CLEAN.replace("clip:\n  frames", "clip.frames").replace('["synthetic:1"]', "synthetic:1"),
    ],
)
def test_a_recipe_reads_the_same_however_it_was_saved_or_typed(tmp_path, content):
    settings = {"learning_rate": 1e-5, "steps": 100, "shuffle_rewards": True, "nft": NftConfig(credit="video")}
    assert read(tmp_path, content) == RlConfig(output="007", scenes=("synthetic:1",), clip=Clip(13), **settings)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("steps", "stpes", ":4: unknown key 'stpes'. Did you mean 'steps'?"),
        ("frames", "frame", ":7: unknown key 'frame'. Did you mean 'frames'?"),
        ("video", "vidoe", ":8: unknown nft.credit 'vidoe'. Did you mean 'video'?"),
        ("100", "many", ":4: steps must be a whole number, not 'many'"),
        ("0.00001", "0,1", ":3: learning_rate must be a number, not '0,1'"),
        ("steps: 100", "steps: 1\nSteps: 2", ":5: 'steps' is given twice"),
        ("steps: 100", "clip.frames: 5", ":7: 'clip.frames' is given twice"),
        ("  frames", "\tframes", ":7: found character"),
        ("clip:\n  frames: 13", "clip: 13", ":6: expected `key: ...` here"),
    ],
)
def test_a_mistake_in_a_recipe_names_its_file_and_line(tmp_path, old, new, message):
    with pytest.raises(UserError) as raised:
        read(tmp_path, CLEAN.replace(old, new))
    assert f"mine.yaml{message}" in str(raised.value)


def test_options_take_hyphens_and_a_misspelt_one_is_named_with_the_nearest(tmp_path):
    assert read(tmp_path, "# nothing yet\n", "--Learning-Rate=1e-4").learning_rate == 1e-4
    with pytest.raises(UserError, match=r"unknown option '--clip.frams'. Did you mean '--clip.frames'"):
        read(tmp_path, CLEAN, "--clip.frams", "5")
