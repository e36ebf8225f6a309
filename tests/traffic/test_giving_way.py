from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch

from reindrive.geometry import yaw_of
from reindrive.scene import Clip, Shot
from reindrive.scene.edits import apply_edits
from reindrive.traffic.casting import Casting
from reindrive.traffic.giving_way import Traffic
from reindrive.traffic.limits import Sentence
from reindrive.traffic.model import TrafficModel
from reindrive.traffic.outcome import Outcome
from reindrive.traffic.reading import Reading
from reindrive.traffic.request import Role
from reindrive.traffic.site import Site
from reindrive.traffic.tracks import STEPS, overlaps
from reindrive.traffic.words import TextEncoder


def meeting(scene):
    def box(actor):
        poses = torch.cat([actor.world_from_box[:, :2, 3], yaw_of(actor.world_from_box)[:, None]], dim=1)
        return poses.where(actor.present[:, None], torch.nan).numpy(), actor.size_m[:2].numpy()

    return {(a.id, b.id) for a, b in combinations(scene.actors, 2) if overlaps(*box(a), *box(b)).any()}


@pytest.mark.parametrize("name", ["street", "kitti"])
def test_in_the_edited_scene_nobody_is_gone_and_nobody_newly_collides(name, request):
    scene, model, moved = request.getfixturevalue(name), TrafficModel.load("nano"), 0
    encoder, traffic = TextEncoder(model.sizes.encoder, torch.device("cpu")), Traffic(Site(scene, 0))
    for text in ("a truck cuts in from the left and brakes", "a van pulls out from the right", "a car turns left"):
        casting = Casting.of(model, Reading.of(Sentence.of(text), model, encoder), traffic)
        for outcome in casting.sample(range(3), 0):
            room = traffic.make_room(outcome)
            edited = apply_edits(scene, Shot.of(scene, Clip(frames=49)), casting.edits(outcome, room))
            assert not room.removed and meeting(edited) <= meeting(scene)
            moved += len(room.moved)
    assert moved


def standing_in_the_way_of(actor, scene):
    site = Site(replace(scene, actors=(actor,)), 0)
    poses = np.tile(site.around.traffic[0, -1], (1, STEPS, 1))
    return Traffic(site).make_room(Outcome((Role("car", "stand"),), np.array([[4.4, 1.8]]), site.around.ego_m, poses))


def test_an_actor_that_can_brake_in_time_starts_where_it_was_recorded(street):
    beside = street.actors[0]
    (detour,) = standing_in_the_way_of(beside, street).moved.values()
    assert detour.poses[0, :2] == pytest.approx(beside.world_from_box[0, :2, 3].numpy(), abs=0.02)
    assert detour.poses[-1, 0] < beside.world_from_box[-1, 0, 3] - 4


def test_what_is_no_road_user_is_removed(street):
    assert standing_in_the_way_of(replace(street.actors[0], category="cone"), street).removed == ["0"]
