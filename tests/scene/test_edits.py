import math
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from reindrive.config.errors import UserError
from reindrive.geometry import box_corners, pose, rotation_about, transform, yaw_of
from reindrive.scene.edits import Roll, Shift, Speed, Spin, apply_edits
from reindrive.scene.selection import select_actor

CAR = "0"


def poses(scene):
    return scene.actors[0].world_from_box


def test_a_spin_turns_evenly_over_the_clip_and_keeps_the_path(street, shot):
    before = poses(street).clone()
    spun = Spin(actor=CAR, degrees=120)(street, shot)
    turned = torch.rad2deg(yaw_of(poses(spun)) - yaw_of(before))
    assert_close(turned[shot.frames], torch.linspace(0, 120, 9), atol=1e-3, rtol=0)
    assert_close(poses(spun)[:, :3, 3], before[:, :3, 3])
    assert torch.equal(poses(street), before)
    assert spun.actors[1:] == street.actors[1:]


def test_start_and_duration_place_an_edit_within_the_clip(street, shot):
    spun = Spin(actor=CAR, degrees=90, start_s=0.2, duration_s=0.2)(street, shot)
    turned = torch.rad2deg(yaw_of(poses(spun)) - yaw_of(poses(street)))[shot.frames]
    assert_close(turned, torch.tensor([0, 0, 0, 45, 90, 90, 90, 90, 90.0]), atol=1e-3, rtol=0)
    with pytest.raises(UserError, match=r"the clip ends at 0\.80 s"):
        Spin(actor=CAR, degrees=90, start_s=2)(street, shot)


@pytest.mark.parametrize("degrees", [35, -90, 180, 400])
def test_a_rolling_car_rests_on_the_road(street, shot, degrees):
    rolled = poses(Roll(actor=CAR, degrees=degrees)(street, shot))
    assert transform(rolled, box_corners(street.actors[0].size_m))[..., 2].amin(1).abs().max() < 1e-5
    assert float(rolled[shot.frames[-1], 2, 1]) == pytest.approx(math.sin(math.radians(degrees)), abs=1e-5)


def test_left_comes_from_the_heading_even_when_the_ego_stands_still(street, shot):
    facing_y = pose(rotation_about("z", torch.full((49,), math.pi / 2)), torch.zeros(49, 3))
    moved = Shift(actor="ego", left_m=3)(replace(street, world_from_ego=facing_y), shot)
    assert_close(moved.world_from_ego[shot.frames, :3, 3], torch.tensor([-3.0, 0, 0]).expand(9, 3))


def test_speed_retimes_the_path_and_runs_on_past_its_end(street, shot):
    before, after = (poses(scene)[:, 0, 3] for scene in (street, Speed(actor=CAR, factor=2)(street, shot)))
    assert_close(after[16:] - after[16], 2 * (before[16:] - before[16]), atol=1e-3, rtol=0)
    stopped = Speed(actor="ego", factor=0)(street, shot).world_from_ego
    assert_close(stopped[24], street.world_from_ego[16])


@pytest.mark.parametrize("other", [Shift(actor="nearest", left_m=30), Speed(actor="nearest", factor=3)])
def test_edits_compose_in_either_order_on_one_nearest_actor(street, shot, other):
    spin = Spin(actor="nearest", degrees=180)
    one, two = apply_edits(street, shot, [spin, other]), apply_edits(street, shot, [other, spin])
    assert sum(a is not b for a, b in zip(two.actors, street.actors, strict=True)) == 1
    for a, b in zip(one.actors, two.actors, strict=True):
        assert_close(a.world_from_box, b.world_from_box)


def test_nearest_is_beside_and_lead_is_ahead(street, shot):
    assert (select_actor(street, shot, "nearest"), select_actor(street, shot, "Lead")) == ("0", "2")
    with pytest.raises(UserError, match=r"unknown actor 'neerest'\. Did you mean 'nearest'"):
        select_actor(street, shot, "neerest")
    with pytest.raises(UserError, match="no vehicle is in view"):
        select_actor(replace(street, actors=()), shot, "nearest")


def test_an_actor_outside_the_clip_is_refused(street, shot):
    gone = replace(street, actors=(replace(street.actors[0], present=torch.arange(49) < 5),))
    with pytest.raises(UserError, match="frames 0 to 4, outside this clip"):
        Spin(actor=CAR, degrees=1)(gone, shot)
