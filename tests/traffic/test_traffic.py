import json
from dataclasses import replace
from random import Random
from shutil import copytree

import numpy as np
import pytest
import torch

from reindrive.config.errors import UserError
from reindrive.config.files import WEIGHTS
from reindrive.logs.synthetic.street import Street
from reindrive.traffic.captions import caption, refusal
from reindrive.traffic.casting import Casting
from reindrive.traffic.examples import Example
from reindrive.traffic.giving_way import Traffic
from reindrive.traffic.manoeuvres import perform, surroundings_on
from reindrive.traffic.measure import MeasureConfig, measure
from reindrive.traffic.model import TrafficModel
from reindrive.traffic.network import overlap
from reindrive.traffic.observed import describe
from reindrive.traffic.outcome import Outcome, undrivable
from reindrive.traffic.reading import Reading
from reindrive.traffic.recorded import read_recordings, recorded_examples
from reindrive.traffic.request import MANOEUVRES, SIZES_M, Request, Role
from reindrive.traffic.site import Site
from reindrive.traffic.tracks import TIMES_S, headings, overlaps, state_of, track_of

CAR = np.array([SIZES_M["car"]])


def driven(along, left):
    track = np.stack(np.broadcast_arrays(along, left), axis=1)
    return np.c_[track, headings(track)]


def test_captions_are_whole_and_cover_every_manoeuvre():
    rng = Random(0)
    requests = [caption(rng) for _ in range(500)] + [refusal(rng, ["word"]) for _ in range(200)]
    assert not set("".join(request.text for request in requests)) & set("$~<>{}|()@%")
    assert {role.manoeuvre for request in requests for role in request.roles} == set(MANOEUVRES)


@pytest.mark.parametrize("manoeuvre", MANOEUVRES)
def test_each_script_is_drivable_and_is_seen_as_what_it_is(manoeuvre):
    rng, roles = Random(1), (Role("car", manoeuvre),)
    around = surroundings_on(Street(200), rng)
    states = Example.of(Request("", roles), around, *perform(roles, around, rng)).states
    outcome = Outcome.of(states, roles, CAR, around)
    assert outcome.as_asked() and not outcome.unrequested_collision()
    assert undrivable("car", outcome.poses[0]) is None


def test_a_state_holds_a_track_to_centimetres():
    track = np.c_[10 + 12 * TIMES_S - TIMES_S**2, 1.6 * np.cos(TIMES_S)]
    assert np.abs(track_of(state_of(track)) - track).max() < 0.03


def test_the_checks_tell_sides_and_paces_apart():
    across, ego_m = 3.3 * np.clip(1 - TIMES_S / 2, 0, 1), 5 * TIMES_S
    assert describe("van", driven(10 + 6 * TIMES_S, across), ego_m) == Role("van", "cut_in", "left")
    braking = 30 + 9.6 * TIMES_S - TIMES_S**2
    assert describe("van", driven(braking, -across), ego_m) == Role("van", "cut_in", "right", "brake")


def test_boxes_meet_by_their_true_outlines():
    size, origin = np.array([4.0, 2]), np.zeros(3)
    others = np.array([[3.9, 0, 0], [4.1, 0, 0], [2.9, 0, np.pi / 2], [3.1, 0, np.pi / 2], [3.3, 2.3, -np.pi / 4]])
    assert overlaps(origin, size, others, size).tolist() == [True, False, True, False, False]


@pytest.mark.parametrize(
    ("along", "left", "fault"),
    [
        (15 + 8 * TIMES_S, 0, None),
        (15 + 15 * np.minimum(TIMES_S, 2), 0, "acceleration"),
        (15 + 2 * np.sin(TIMES_S), 2 - 2 * np.cos(TIMES_S), "curvature"),
        (15 + 8 * TIMES_S, -9, "leaving the road"),
    ],
)
def test_the_vehicle_model_names_the_limit_that_is_broken(street, along, left, fault):
    site = Site(street, 0)
    assert site.infeasible(Outcome((Role("car", "drive"),), CAR, site.around.ego_m, driven(along, left)[None])) == fault


def test_the_lane_that_the_ego_drove_is_free_whatever_points_its_bonnet_left(kitti):
    site = Site(kitti, 0)
    ahead = driven(12 + 12 * TIMES_S, 0)[None]
    assert site.fault(Outcome((Role("car", "drive"),), CAR, site.around.ego_m, ahead)) is None


def test_a_collision_is_a_fault_unless_asked_for_and_then_ends_at_contact(street):
    site, poses = Site(street, 0), driven(8 + 0 * TIMES_S, 0)[None]
    unasked = Outcome((Role("car", "stand"),), CAR, site.around.ego_m, poses)
    asked = replace(unasked, roles=(Role("car", "stand", crash="yes"),))
    assert (site.fault(unasked), site.fault(asked)) == ("a collision", None)
    after = asked.after_impact()
    assert (after.poses[0, :, 0] - after.ego_m).min() > 3.7 and after.ego_m[-1] == after.ego_m[-2]


def test_the_stop_after_a_collision_may_not_cause_one_that_was_not_asked_for(street):
    site, roles = Site(street, 0), (Role("car", "drive", crash="yes"), Role("car", "drive"))
    poses = np.stack([driven(8 + 6 * TIMES_S, 0), driven(10 * TIMES_S - 19, 0)])
    followed = Outcome(roles, CAR.repeat(2, 0), 10 * TIMES_S, poses)
    assert not site.collides(followed)
    assert site.fault(followed) == "a collision"


def test_what_was_asked_for_must_happen_before_the_scene_ends(street):
    def fault(start):
        site = Site(street, start)
        poses = driven(site.around.ego_m[44] + 4.3 + 0 * TIMES_S, 0)[None]
        return site.fault(Outcome((Role("car", "stand", crash="yes"),), CAR, site.around.ego_m, poses))

    assert (fault(0), fault(street.frames - 42)) == (None, "not the manoeuvre asked for")


def test_the_collision_loss_pushes_agents_apart_unless_they_are_to_collide():
    states = torch.zeros(1, 1, 3, 25)
    states[0, 0, 1, 0] = 0.2
    states.requires_grad_()
    apart, together = (
        torch.tensor([Request("", (Role("car", "stand", crash=c),)).actor_labels()]) for c in ("no", "yes")
    )
    overlap(states, apart, torch.zeros(1, 49)).sum().backward()
    assert states.grad[0, 0, 1, 0] < 0
    assert overlap(states, together, torch.zeros(1, 49)) == 0


def test_a_request_that_no_sample_satisfies_is_refused(street):
    model = TrafficModel.load("nano")
    site = Site(replace(street, world_from_ego=torch.eye(4).repeat(street.frames, 1, 1)), 0)
    rear_ended = Request("", (Role("car", "stand", "left", crash="yes"),))
    with pytest.raises(UserError, match=r"0 of 256 samples.*cut in"):
        Casting.of(model, Reading(rear_ended, torch.zeros(3, model.text_width)), Traffic(site)).accepted(1, 0)


def test_real_trajectories_get_captions_and_train_a_model(cli, data):
    waymo, argoverse = data / "waymo/motion_data_one_scenario.tfrecord", data / "av2/forecasting_scenarios"
    assert next(read_recordings(waymo)).poses.shape == (83, 91, 3)
    counts = [len(recorded_examples([str(log)], 0)) for log in (waymo, argoverse)]
    assert min(counts) > 2
    small = ("--captions", 20, "--steps", 2, "--reader_steps", 2, "--architecture.width", 16, "--batch", 4)
    result = json.loads(cli("traffic", "--logs", waymo, argoverse, *small, "--json").out)
    assert result["recorded_examples"] == sum(counts)
    assert TrafficModel.load(result["model"]).denoiser.blocks[0].gate != 0
    assert "no run to resume" in cli("traffic", "--output", copytree(WEIGHTS / "traffic/nano", "mine"), code=2).err


def test_the_bundled_model_is_small_and_follows_held_out_wording(stored_street):
    assert sum(file.stat().st_size for file in (WEIGHTS / "traffic/nano").iterdir()) < 5e6
    found = measure(MeasureConfig(scenes=(str(stored_street),), samples=4))
    assert found["as_asked"] >= 0.85 and found["as_asked_when_shuffled"] < 2 * found["chance"]
    assert found["feasible"] >= 0.8 and found["unrequested_collision"] <= 0.05
    assert found["removes_an_actor"] <= 0.05
    assert len(found["beyond_not_refused"]) <= 0.2 * found["beyond"]
    assert len(found["not_refused"]) <= 0.2 * found["to_refuse"]
