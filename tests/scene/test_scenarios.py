import pytest

from reindrive.config.errors import UserError
from reindrive.logs import expand_sources
from reindrive.nano.train import SFT, TRIPLETS, VaeConfig
from reindrive.scene.edits import Shift, Spin
from reindrive.scene.scenarios import Scenario, read_scenarios

CLEAN = """\
scenarios:
  - name: spin
    scene: scenes/drive
    start: 10
    edits:
      - spin: {actor: "7", degrees: 180}
  - name: "no"
    scene: synthetic:7
    edits:
      - shift: {actor: ego, left_m: 0.3}
"""


def read(folder, content):
    path = folder / "set.yaml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return list(read_scenarios(str(path)).values())


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace('"', ""),
        CLEAN.replace("0.3", "3e-1").replace("10", "010"),
        CLEAN.replace("spin:", "Spin:").replace("name", "NAME"),
        CLEAN.replace("{actor: ego,", "{<<: {actor: ego, left_m: 9},"),
        CLEAN.replace("start: 10", "start: '10'\n    camera:"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved_or_typed(tmp_path, content):
    assert read(tmp_path, content) == [
        Scenario(name="spin", scene=str(tmp_path / "scenes/drive"), start=10, edits=(Spin(actor="7", degrees=180),)),
        Scenario(name="no", scene="synthetic:7", edits=(Shift(actor="ego", left_m=0.3),)),
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("- spin", "- spn", ":6: unknown edit 'spn'. Did you mean 'spin'?"),
        ("degrees", "degres", ":6: unknown key 'degres'. Did you mean 'degrees'?"),
        ("start:", "strat:", ":4: unknown key 'strat'. Did you mean 'start'?"),
        (", degrees: 180", "", ":6: this spin needs degrees"),
        ("180", "half", ":6: degrees must be a number, not 'half'"),
        ("180", "nan", ":6: degrees must be a number"),
        ("0.3", "0,3", ":10: unknown key '3'"),
        ('"7"', "ego", ":6: the ego cannot spin"),
        ("start: 10", "start: 1\n    start: 2", ":5: 'start' is given twice"),
        ("start: 10", "start: -1", "start is -1"),
        ('"no"', "SPIN", ":7: the name 'SPIN' is used twice"),
        ('"no"', "../up", ":7: the name '../up' cannot name a file"),
        ("    start", "\tstart", ":4: found character"),
        (CLEAN, "", "has no scenarios"),
    ],
)
def test_a_mistake_names_its_line(tmp_path, old, new, message):
    with pytest.raises(UserError, match=r"set\.yaml") as raised:
        read(tmp_path, CLEAN.replace(old, new))
    assert message in str(raised.value)


def test_mistakes_in_several_scenarios_come_together(tmp_path):
    with pytest.raises(UserError, match=r"(?s)'spn'.*'shft'"):
        read(tmp_path, CLEAN.replace("- spin", "- spn").replace("shift", "shft"))


def test_the_default_set_holds_out_whole_scenes_that_no_bundled_model_saw():
    scenarios = read_scenarios("nano").values()
    held_out = {scenario.scene for scenario in scenarios if scenario.held_out}
    trained = {scenario.scene for scenario in scenarios if not scenario.held_out}
    assert len(held_out) >= 10
    assert not held_out & (trained | set(expand_sources([*SFT.scenes, *TRIPLETS.scenes, *VaeConfig.scenes])))
