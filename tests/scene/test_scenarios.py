import pytest

from reindrive.config.errors import UserError
from reindrive.logs import expand_sources
from reindrive.nano.train import SFT, TRIPLETS, VaeConfig
from reindrive.scene.edits import EDITS, Shift, Spin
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
SHIFT = "shift: {actor: ego, left_m: 0.3}"


def read(folder, content, *scenes):
    path = folder / "set.yaml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return list(read_scenarios(str(path), scenes).values())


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
        CLEAN.replace("left_m", "Left-M").replace("10", "10.0").replace("synthetic", "Synthetic"),
        "---\n" + CLEAN.replace("180", "+1.8E2") + "...\n",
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
        ("start: 10", "start:\N{NO-BREAK SPACE}10", "type plain spaces in place of no-break spaces"),
        (CLEAN, "", "has no scenarios"),
        ('"no"', "/tmp/x", ":7: the name '/tmp/x' cannot name a file"),
        ('"no"', "a\\b", "cannot name a file"),
        ("shift", "lane-chnage", ":10: unknown edit 'lane_chnage'. Did you mean 'lane_change'?"),
        ("start: 10", "start: atuo", ":4: start must be a whole number or auto, not 'atuo'"),
        ("180", "[1, 2, 3]", ":6: a range of degrees is [low, high]"),
        ("180", "1e30", ":6: degrees is 1e30; keep it within"),
        ("180}", "180", "flow mapping from line 6"),
        ("start: 10", "samples: 1e5", ":2: here the set grows past 20,000 scenarios"),
        ("start: 10", "samples: 0", ":2: samples is 0"),
        ("start: 10", "condition: a.mp4", ":2: condition and reference go together"),
        ("start: 10", "condition: a.mp4\n    reference: a.png", ":3: a scenario with a condition video has no scene"),
        ("    scene: scenes/drive\n", "", ":2: this scenario needs scene"),
        ("start: 10", "camera: a\n    cameras: b", ":4: camera and cameras mean the same"),
        (SHIFT, "jaywalk: {side: lfet}", ":10: unknown side 'lfet'. Did you mean 'left'?"),
        (SHIFT, "path: {actor: 1, keyframes: [time_s: 1, time_s: 1]}", ":10: each keyframe's time_s must be later"),
        (SHIFT, "path: {actor: 1, keyframes: [lef_m: 1]}", ":10: unknown key 'lef_m'. Did you mean 'left_m'?"),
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


RANGES = """\
seed: 3
scenarios:
  - name: spin
    scene: [a/drive, b/drive, 'synthetic:7']
    samples: 20
    start: [2, 4]
    edits:
      - spin: {actor: {one_of: [1, lead]}, degrees: [90, 180], start_s: 0.1}
"""


def test_ranges_and_scenes_expand_into_a_seeded_set(tmp_path):
    scenarios = read(tmp_path, RANGES)
    assert [s.name for s in scenarios[::20]] == ["spin-a-drive-1", "spin-b-drive-1", "spin-synthetic-7-1"]
    degrees = [s.edits[0].degrees for s in scenarios]
    assert len(set(degrees)) == 60 and 90 <= min(degrees) < 100 and 170 < max(degrees) <= 180
    assert ({s.start for s in scenarios}, {s.edits[0].actor for s in scenarios}) == ({2, 3, 4}, {"1", "lead"})
    assert read(tmp_path, RANGES) == scenarios
    assert not {s.edits[0].degrees for s in read(tmp_path, RANGES.replace("seed: 3", "seed: 4"))} & set(degrees)


def test_more_samples_or_another_range_leave_earlier_draws_alone(tmp_path):
    before = {s.name: s.edits[0].degrees for s in read(tmp_path, RANGES)}
    after = read(tmp_path, RANGES.replace("samples: 20", "samples: 30").replace("0.1", "[0, 0.3]"))
    assert before.items() < {s.name: s.edits[0].degrees for s in after}.items()


def test_a_name_that_expansion_repeats_is_refused(tmp_path):
    with pytest.raises(UserError, match=":9: the name 'spin-b-drive-2' is used twice"):
        read(tmp_path, RANGES + "  - {name: spin-b-drive-2, scene: x}\n")


def test_given_scenes_replace_those_of_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    scenarios = read(tmp_path, CLEAN, "mine")
    assert [(s.name, s.scene) for s in scenarios] == [(name, str(tmp_path.parent / "mine")) for name in ("spin", "no")]


def test_anchors_cannot_multiply_a_file_without_bound(tmp_path):
    merges = "".join(f"  - &m{n + 1} {{<<: [*m{n}, *m{n}], name: n{n}}}\n" for n in range(60))
    assert len(read(tmp_path, "scenarios:\n  - &m0 {name: first, scene: x}\n" + merges)) == 61
    path = "&p {path: {actor: 1, keyframes: [&k {left_m: 1}" + ", *k" * 199 + "]}}"
    with pytest.raises(UserError, match="grows past 400,000 edits and keyframes"):
        read(tmp_path, f"scenarios:\n  - {{name: a, scene: x, samples: 50, edits: [{path}{', *p' * 199}]}}\n")


def test_the_shipped_unusual_set_has_twenty_scenarios_and_every_manoeuvre():
    scenarios = read_scenarios("ood").values()
    assert len(scenarios) == 20
    unused = {"shift", "copy", "remove", "openscenario", "time_lapse"}
    assert set(EDITS) - {edit.word for s in scenarios for edit in s.edits} == unused
