import json
import re

import pytest
import torch
import xmlschema

from reindrive.authoring.files import write_scenarios
from reindrive.authoring.real_time import Played
from reindrive.config.errors import UserError
from reindrive.scene import Clip
from reindrive.scene.scenarios import read_scenarios

EDITS = """
      - rollover: {actor: nearest}
      - add: {actor: "a <van> & co", category: van, forward_m: 30, heading_deg: 180, start_s: 0.2, duration_s: 0.4}
      - jaywalk: {}
      - remove: {actor: "1"}
      - lane_change: {actor: ego, left_m: 2}
"""


def played(scene, path, edits, frames=9, start=0):
    path.write_text(f"scenarios:\n  - name: a\n    scene: {scene.source}\n    start: {start}\n    edits: {edits}\n")
    (scenario,) = read_scenarios(str(path)).values()
    return Played.of(scene, scenario, Clip(frames=frames))


@pytest.fixture
def sample(data, street, tmp_path):
    """Import the world-position sample, after a change to its text."""

    def load(change=lambda text: text, more="", encoding="utf-8"):
        text = (data / "openscenario/lane-change_trajectory_wp.xosc").read_text()
        (tmp_path / "in.xosc").write_text(change(text), encoding=encoding)
        return played(street, tmp_path / "set.yaml", f"[openscenario: {{file: in.xosc}}, {more}]", 49).edited

    return load


def test_an_export_is_valid_and_comes_back_within_a_centimetre(cli, data, street, tmp_path):
    before = played(street, tmp_path / "set.yaml", EDITS, start=10)
    (file,) = json.loads(cli("export", "--scenarios", "set.yaml", "--output", "out", "--json").out)["files"]
    xmlschema.XMLSchema(data / "openscenario/OpenSCENARIO_1_2.xsd").validate(file)
    after, frames = (
        played(street, tmp_path / "back.yaml", "[openscenario: {file: out/a.xosc}]", start=10),
        before.frames,
    )
    assert (before.edited.world_from_ego - after.edited.world_from_ego)[frames].abs().max() < 1e-3
    again = {actor.id: actor for actor in after.edited.actors}
    assert set(again) == {actor.id for actor in before.edited.actors}
    for actor in before.edited.actors:
        back, present = again[actor.id], actor.present[frames]
        assert back.category == actor.category and torch.equal(back.size_m, actor.size_m)
        assert torch.equal(back.present[frames], present)
        assert ((back.world_from_box - actor.world_from_box)[frames][present].abs() < 1e-3).all()
    assert "another --output" in cli("export", "--scenarios", "back.yaml", "--output", "out", code=2).err


@pytest.mark.parametrize("change", [lambda text: text.replace(' x="', ' x="1', 1), "{}<!-- mine -->".format])
def test_an_export_is_replaced_only_while_nobody_has_changed_it(cli, stored_street, tmp_path, change):
    (tmp_path / "set.yaml").write_text(f"scenarios: [{{name: a, scene: {stored_street}}}]")
    command, path = ("export", "--scenarios", "set.yaml", "--output", "."), tmp_path / "a.xosc"
    cli(*command)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    cli(*command)
    path.write_text(changed := change(path.read_text()))
    assert "--overwrite" in cli(*command, code=2).err
    assert path.read_text() == changed
    cli(*command, "--overwrite", "true")
    assert path.read_text() != changed


def test_a_polyline_without_times_is_driven_at_the_initial_speed_by_a_default_car(sample, street):
    car = sample().actors[-1]
    xy = (street.world_from_ego[0].inverse() @ car.world_from_box)[:, :2, 3]
    assert (car.id, car.category) == ("Car", "car")
    assert xy[0].tolist() == pytest.approx([13.4, 0], abs=0.01)
    assert float(xy.diff(dim=0).norm(dim=1).mean()) * 10 == pytest.approx(50 / 3.6, rel=0.005)
    assert float(xy[-1, 1]) == pytest.approx(3.06, abs=0.02)


def test_files_as_other_tools_save_them_give_the_same_path(sample):
    def in_map_coordinates(text):
        return re.sub(r' x="([\d.]+)"', lambda found: f' x="{float(found[1]) + 5e6}"', text)

    plain = sample().actors[-1].world_from_box
    for other in (
        sample(lambda text: text.replace("\n", "\r\n"), encoding="utf-8-sig"),
        sample(lambda text: text.replace("UTF-8", "UTF-16"), encoding="utf-16"),
        sample(in_map_coordinates),
    ):
        assert (other.actors[-1].world_from_box - plain).abs().max() < 1e-3


def test_an_import_is_found_again_from_a_set_written_elsewhere_and_its_fingerprint_follows_the_file(sample, tmp_path):
    sample(more="time_lapse: {duration_s: 4}")
    (scenario,) = read_scenarios(str(tmp_path / "set.yaml")).values()
    write_scenarios(tmp_path / "sets/copy.yaml", [scenario], "a note")
    assert list(read_scenarios(str(tmp_path / "sets/copy.yaml")).values()) == [scenario]
    before = repr(scenario.edits)
    sample(lambda text: text.replace('value="50"', 'value="5"'))
    assert repr(scenario.edits) != before


def test_a_trigger_fires_with_the_first_of_its_groups_and_only_on_a_time_that_is_reached(cli, street, tmp_path):
    played(street, tmp_path / "set.yaml", "[add: {actor: van, start_s: 0.2}]")
    cli("export", "--scenarios", "set.yaml", "--output", ".")
    text = (tmp_path / "a.xosc").read_text()

    def appears(changed):
        (tmp_path / "b.xosc").write_text(changed)
        van = played(street, tmp_path / "back.yaml", "[openscenario: {file: b.xosc}]").edited.actors[-1]
        return van.present[:4].tolist()

    def or_later(group):
        return group[0] + re.sub(r'value="[^"]*"', 'value="3"', group[0])

    either = re.sub("<ConditionGroup>.*?</ConditionGroup>", or_later, text, flags=re.DOTALL)
    assert appears(either) == [False, False, True, True]
    with pytest.raises(UserError, match="the rule lessThan"):
        appears(text.replace("greaterOrEqual", "lessThan"))


def test_later_edits_can_name_an_imported_actor(sample):
    assert sample(more="roll: {actor: car, degrees: 180}").actors[-1].world_from_box[-1, 2, 2] < -0.99


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("<OpenSCENARIO>", '<!DOCTYPE a [<!ENTITY b "c">]><OpenSCENARIO>', "DOCTYPE"),
        ("$Speed / 3.6", "9 ** 9 ** 9", "more than declared parameters"),
        ("$Speed / 3.6", "$Pace", "more than declared parameters"),
        ("$Speed / 3.6", "0", "initial speed above 0"),
        ('closed="false"', 'closed="true"', "is closed"),
        ("<FollowTrajectoryAction", '<FollowTrajectoryAction initialDistanceOffset="9"', "initialDistanceOffset"),
        ("Polyline", "Nurbs", "is a Nurbs"),
        ('x="50.00"', 'x="nan"', "the x of a WorldPosition"),
        ("</OpenSCENARIO>", "", "well-formed"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(sample, old, new, words):
    with pytest.raises(UserError, match=rf"set\.yaml:5.*in\.xosc.*{words}"):
        sample(lambda text: text.replace(old, new))


@pytest.mark.parametrize(("name", "construct"), [("trajectory-test", "LanePosition"), ("cut-in", "StateCondition")])
def test_lane_relative_files_are_refused_with_the_construct_named(data, street, tmp_path, name, construct):
    with pytest.raises(UserError, match=construct):
        played(street, tmp_path / "set.yaml", f"[openscenario: {{file: {data}/openscenario/{name}.xosc}}]")
