"""What each edit beyond the basic four is for."""

import math
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from reindrive.config.errors import UserError
from reindrive.geometry import invert, pose, rotation_about, transform, yaw_of
from reindrive.scene import Clip, Points, Shot
from reindrive.scene import edits as e
from reindrive.scene.edits.motion import ego_actor
from reindrive.scene.road import clash
from reindrive.scene.selection import select_actor
from reindrive.scene.shadows import without_shadows
from reindrive.scene.windows import best_start

BESIDE, LEAD = "0", "2"


@pytest.fixture(scope="module")
def long(street):
    return Shot.of(street, Clip(frames=33), start=8)


def actor(scene, name):
    return next(actor for actor in scene.actors if actor.id == name)


def centres(scene, name):
    return actor(scene, name).world_from_box[:, :3, 3]


def from_ego(scene, name):
    return (invert(scene.world_from_ego) @ actor(scene, name).world_from_box)[:, :3, 3]


def speeds(scene, name):
    return centres(scene, name).diff(dim=0).norm(dim=1) * scene.fps


def test_a_rollover_ends_on_the_roof_a_width_and_a_height_to_the_right(street, long):
    rolled = e.Rollover(actor=LEAD, duration_s=2)(street, long)
    _, width, height = actor(street, LEAD).size_m.tolist()
    assert float(actor(rolled, LEAD).world_from_box[40, 2, 2]) == pytest.approx(-1)
    assert float((centres(rolled, LEAD) - centres(street, LEAD))[40, 1]) == pytest.approx(-width - height, abs=0.02)


def test_a_drift_swings_the_nose_out_and_back(street, long):
    drifted = e.Drift(actor=LEAD, degrees=40, duration_s=2)(street, long)
    slip = (yaw_of(actor(drifted, LEAD).world_from_box) - yaw_of(actor(street, LEAD).world_from_box)).rad2deg()
    assert_close(slip[[8, 18, 28, 40]], torch.tensor([0, 40, 0, 0.0]), atol=1e-3, rtol=0)
    assert float((centres(drifted, LEAD) - centres(street, LEAD))[40, 1]) == pytest.approx(-1.5, abs=1e-3)


def test_a_turn_keeps_the_speed_and_ends_on_the_new_heading(street, long):
    turned = e.Turn(actor=LEAD, degrees=90, duration_s=1)(street, long)
    assert_close(speeds(turned, LEAD), speeds(street, LEAD), atol=0.02, rtol=0)
    x, y, _ = (centres(turned, LEAD)[40] - centres(turned, LEAD)[18]).tolist()
    assert math.degrees(math.atan2(y, x)) == pytest.approx(90, abs=3)


def test_in_a_lane_change_the_nose_follows_the_path(street, long):
    changed = e.LaneChange(actor=LEAD, left_m=3)(street, long)
    x, y, _ = (centres(changed, LEAD)[25] - centres(changed, LEAD)[23]).tolist()
    assert float(yaw_of(actor(changed, LEAD).world_from_box[24])) == pytest.approx(math.atan2(y, x), abs=0.04)
    assert float((centres(changed, LEAD) - centres(street, LEAD))[40, 1]) == pytest.approx(3, abs=1e-3)


@pytest.mark.parametrize("who", ["beside", "oncoming"])
def test_a_cut_in_ends_on_the_egos_route(street, long, who):
    name = select_actor(street, long, who)
    assert abs(from_ego(street, name)[20, 1]) > 2.5
    assert abs(centres(e.CutIn(actor=who, duration_s=1.2)(street, long), name)[20, 1]) < 0.35  # the ego sways by 0.3


def test_braking_slows_evenly_to_a_stop(street, long):
    ratio = speeds(e.Brake(actor=LEAD, start_s=0.5, duration_s=1)(street, long), LEAD) / speeds(street, LEAD)
    assert_close(ratio[[12, 13, 17, 22, 23, 40]], torch.tensor([1, 0.95, 0.55, 0.05, 0, 0]), atol=0.01, rtol=0)


def test_a_braked_car_does_not_vanish_where_its_track_ends(street, long):
    lost = replace(street, actors=(replace(actor(street, LEAD), present=torch.arange(49) < 20),))
    braked = e.Brake(actor=LEAD, duration_s=1)(lost, long)
    assert braked.actors[0].present.all()
    assert_close(centres(braked, LEAD), centres(e.Brake(actor=LEAD, duration_s=1)(street, long), LEAD))


@pytest.mark.parametrize(
    ("edit", "other", "facing"),
    [
        (e.HeadOn(actor="oncoming"), "oncoming", -1),
        (e.RearEnd(actor="ego", target="lead", duration_s=2), "lead", 1),
    ],
)
def test_a_collision_ends_bumper_to_bumper_and_never_closer(street, long, edit, other, facing):
    crashed, name = edit(street, long), select_actor(street, long, other)
    gap = from_ego(crashed, name)[long.window, 0] - actor(street, name).size_m[0] / 2 - 2
    assert gap[0] > 3 and gap.min() > -0.01 and abs(gap[-1]) < 0.01 and abs(from_ego(crashed, name)[40, 1]) < 0.1
    assert float((actor(crashed, name).course_rad - yaw_of(crashed.world_from_ego))[40].cos()) == pytest.approx(facing)
    assert speeds(crashed, name)[-1] < 1e-3


def test_a_collision_that_cannot_happen_is_refused(street, long):
    with pytest.raises(UserError, match="'2' cannot reach 'ego', which must be ahead of it and facing it"):
        e.HeadOn(actor=LEAD)(street, long)


@pytest.mark.parametrize(("edit", "sign"), [(e.Jaywalk(), -1), (e.CyclistCrossing(side="left"), 1)])
def test_someone_crosses_ahead_even_in_an_empty_street(street, long, edit, sign):
    crossed = edit(replace(street, actors=()), long)
    forward, left, _ = from_ego(crossed, "new-1")[long.window].unbind(1)
    assert crossed.actors[0].category == edit.category and len(crossed.actors[0].points) > 1000
    assert sign * left[0] > 2 and sign * left[-1] < -2 and 7 < forward[left.abs().argmin()] < 10


def test_a_recorded_pedestrian_crosses_from_where_they_are(street, long):
    name = select_actor(street, long, "pedestrian")
    before, after = centres(street, name)[8], centres(e.Jaywalk(actor=name, duration_s=2)(street, long), name)[40]
    assert float(before[1].abs() - after[1].abs()) == pytest.approx(3.6, abs=0.05)


def test_a_path_passes_through_its_keyframes_and_holds_the_last(street, long):
    keyframes = (
        e.Keyframe(time_s=1, forward_m=10, left_m=2),
        e.Keyframe(time_s=2, forward_m=14, left_m=-1, up_m=1, yaw_deg=90),
    )
    moved = e.KeyframedPath(actor=LEAD, relative_to="ego", keyframes=keyframes)(street, long)
    expected = torch.tensor([[10.0, 2], [14, -1], [14, -1]])
    assert_close(from_ego(moved, LEAD)[[18, 28, 40], :2], expected, atol=1e-3, rtol=0)
    assert float((centres(moved, LEAD) - centres(street, LEAD))[28, 2]) == pytest.approx(1, abs=1e-3)
    assert float((actor(moved, LEAD).course_rad - yaw_of(moved.world_from_ego))[28]) == pytest.approx(math.pi / 2)


@pytest.mark.parametrize(("keyframe", "heading"), [({"left_m": 9}, 90), ({"forward_m": -9}, 0)])
def test_a_car_on_a_path_faces_where_it_goes_or_reverses(street, long, keyframe, heading):
    moved = e.KeyframedPath(actor=LEAD, keyframes=(e.Keyframe(**keyframe),))(street, long)
    assert float(yaw_of(actor(moved, LEAD).world_from_box[30]).rad2deg()) == pytest.approx(heading, abs=2)


def test_later_edits_name_a_copy_and_leave_its_original(street, shot):
    edits = [e.Copy(actor="lead", id="Twin", forward_m=6), e.Remove(actor="twin", start_s=0.2, duration_s=0.3)]
    scene = e.apply_edits(street, shot, edits)
    assert actor(scene, "Twin").present[shot.window].tolist() == [True] * 2 + [False] * 3 + [True] * 4
    assert_close(centres(scene, "Twin")[:, 0], centres(street, LEAD)[:, 0] + 6)
    assert actor(scene, LEAD).present.all()
    with pytest.raises(UserError, match="the id '2' is taken"):
        e.Copy(actor="lead", id="2")(street, shot)


def test_an_added_car_follows_a_bend_and_a_hill(street, shot):
    angle = torch.arange(49) * 0.02
    circle = torch.stack([40 * angle.sin(), 40 * (1 - angle.cos()), 0.05 * 40 * angle.sin()], dim=1)
    xy = torch.cartesian_prod(torch.arange(-10, 60, 0.4), torch.arange(-10, 40, 0.4))
    hill = Points.black(torch.cat([xy, 0.05 * xy[:, :1]], dim=1))
    scene = replace(street, world_from_ego=pose(rotation_about("z", angle), circle), static=hill)
    car = actor(e.Add(actor="x", forward_m=8, left_m=3)(scene, shot), "x")
    x, y, z = car.world_from_box[shot.window, :3, 3].unbind(1)
    assert (torch.hypot(x, y - 40) - 37).abs().max() < 0.02
    assert (z - car.size_m[2] / 2 - 0.05 * x).abs().max() < 0.05
    assert car.points is actor(street, car.original).points


def test_a_car_in_deep_shade_is_not_borrowed(street, shot):
    shaded = tuple(replace(a, points=replace(a.points, rgb=a.points.rgb // 5)) for a in street.actors)
    assert e.Add(actor="x")(replace(street, actors=shaded), shot).actors[-1].original is None


def test_or_new_keeps_a_recorded_actor_and_else_adds_one_where_there_is_room(street, shot):
    edits = [e.Brake(actor="lead or new"), e.Spin(actor="lead", degrees=9)]
    assert len(e.apply_edits(street, shot, edits).actors) == len(street.actors)
    without = replace(street, actors=tuple(a for a in street.actors if a.id != LEAD))
    (added,) = e.apply_edits(without, shot, edits).actors[len(without.actors) :]
    assert added.id == "new-1" and clash(without, shot, added) == 0
    assert clash(street, shot, replace(actor(street, LEAD), id="twin")) == 1


def test_stray_points_where_the_ego_drove_are_no_obstacle(kitti):
    empty, car = replace(kitti, actors=()), replace(ego_actor(kitti), size_m=torch.tensor([4.0, 1.8, 1.5]))
    shots = [Shot.of(kitti, Clip(), start) for start in range(0, 41, 10)]
    assert [clash(empty, shot, car) for shot in shots] == [0] * 5


def test_a_wall_stays_an_obstacle_when_an_edit_drives_the_ego_into_it(street, shot):
    ego = ego_actor(street)
    wall = torch.cartesian_prod(torch.arange(-20, 60, 0.25), torch.arange(3, 7, 0.25), torch.tensor([0.0, 1.0]))
    static = street.static[torch.zeros(len(wall)).long()]
    walled = replace(street, actors=(), static=replace(static, xyz=transform(street.world_from_ego[0], wall)))
    aside = pose(torch.eye(3), torch.tensor([0.0, 5.0, 0.0]))
    moved = replace(walled, world_from_ego=street.world_from_ego @ aside)
    car = replace(ego, world_from_box=ego.world_from_box @ aside, size_m=torch.tensor([4.0, 1.8, 1.5]))
    assert clash(moved, shot, car, walled) == 1


def test_auto_finds_the_window_in_which_the_actor_shows(street):
    late = replace(street, actors=(replace(actor(street, LEAD), present=torch.arange(49) >= 35),))
    assert best_start(late, Clip(), None, [e.Spin(actor=LEAD, degrees=90)]) >= 35
    with pytest.raises(UserError, match="no start suits this scenario: no cyclist is in view"):
        best_start(late, Clip(), None, [e.CutIn(actor="cyclist")])


def test_a_parked_car_that_is_removed_leaves_neither_points_nor_shadow(street, shot):
    car = actor(street, select_actor(street, shot, "parked"))

    def dark_points_around(scene):
        local = transform(invert(car.world_from_box[0]), scene.static.xyz)
        near = (local[:, :2].abs() < car.size_m[:2] / 2 + 1).all(1) & (scene.static.xyz[:, 2] < 1)
        return int((scene.static.rgb[near].float().mean(1) < 0.8 * asphalt).sum())

    asphalt = street.static.rgb[street.static.xyz[:, 1:].abs().amax(1) < 1].float().mean(1).median()
    assert dark_points_around(street) > 20
    assert dark_points_around(without_shadows(street, e.Remove(actor=car.id)(street, shot), shot)) == 0
    assert without_shadows(street, e.Spin(actor=car.id, degrees=90)(street, shot), shot).static is street.static
