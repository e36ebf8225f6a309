"""What holds for any list of edits, on seeded random ones."""

import json
import random
from contextlib import suppress
from dataclasses import MISSING, fields, replace

import pytest
import torch
from torch.testing import assert_close

from reindrive.geometry import box_corners, pose, rotation_about, transform, yaw_of
from reindrive.scene import Clip, Shot
from reindrive.scene.clip import Unsuitable
from reindrive.scene.edits import EDITS, Keyframe, apply_edits, as_entry
from reindrive.scene.scenarios import read_scenarios

# The two edits of the whole traffic are tested with the commands that write them.
OF_ONE_ACTOR = {word: kind for word, kind in EDITS.items() if word not in ("openscenario", "time_lapse")}
CLIP = Clip(frames=17)


def random_edit(word, rng, number=0, **fixed):
    def keyframe():
        keys = rng.sample(["forward_m", "left_m", "yaw_deg", "roll_deg", "pitch_deg"], 3)
        return Keyframe(**{key: rng.uniform(-4, 4) * (30 if "deg" in key else 1) for key in keys})

    kind = OF_ONE_ACTOR[word]
    named = {"add": f"added-{number}", "head_on": "oncoming or new", "rear_end": "ego", "lift": "ego"}
    named |= {"jaywalk": "new", "cyclist_crossing": "new"}
    values = {
        "actor": named.get(word) or rng.choice(["0", "lead", "parked"] + ["ego"] * kind.takes_ego),
        "target": "ego" if word == "head_on" else "lead",
        "start_s": rng.choice([0, rng.uniform(0, 0.6)]),
        "duration_s": rng.choice([0.3, rng.uniform(0.3, 0.9)] + [0] * (word not in ("add", "copy", "remove"))),
        "degrees": rng.uniform(-400, 400),
        "left_m": rng.uniform(-4, 4),
        "factor": rng.uniform(0, 3),
        "id": f"copy-{number}",
        "category": rng.choice(["car", "bus", "cyclist"]),
        "keyframes": tuple(keyframe() for _ in range(rng.randint(1, 3))),
        "relative_to": rng.choice(["start", "path", "ego"]),
    }
    needed = [c.name for c in fields(kind) if c.default is MISSING or c.name in ("id", "actor") or rng.random() < 0.7]
    return kind(**{key: values[key] for key in needed if key in values} | fixed)


def trials(word, street, others=0, **fixed):
    """Lists that end in `word`, each with its shot and its result. A collision that cannot happen is drawn again."""
    found, rng = [], random.Random(word)
    for _ in range(40):
        shot = Shot.of(street, CLIP, rng.randint(0, 32))
        edits = [random_edit(other, rng, n + 1) for n, other in enumerate(rng.sample(sorted(OF_ONE_ACTOR), others))]
        edits.append(random_edit(word, rng, **fixed))
        with suppress(Unsuitable):
            found.append((edits, shot, apply_edits(street, shot, edits)))
        if len(found) == 4:
            return found
    raise AssertionError(f"{word} was refused too often")


def all_poses(scene):
    return torch.stack([scene.world_from_ego, *(actor.world_from_box for actor in scene.actors)])


@pytest.mark.parametrize("word", OF_ONE_ACTOR)
def test_edits_keep_bodies_rigid_and_on_the_road_and_leave_their_input_alone(street, word):
    before = all_poses(street)
    for _, shot, scene in trials(word, street, others=2):
        rotations = all_poses(scene)[..., :3, :3]
        assert_close(rotations @ rotations.mT, torch.eye(3).expand_as(rotations), atol=1e-4, rtol=0)
        assert all_poses(scene).isfinite().all() and (rotations.det() > 0).all()
        for actor in scene.actors:
            lowest = transform(actor.world_from_box[shot.window], box_corners(actor.size_m))[..., 2].amin(1)
            assert lowest.abs().max() < 0.01
        assert scene.static is street.static and len({actor.id for actor in scene.actors}) == len(scene.actors)
    assert torch.equal(all_poses(street), before)


@pytest.mark.parametrize("word", OF_ONE_ACTOR)
def test_nothing_changes_before_an_edit_starts(street, word):
    for _, shot, scene in trials(word, street, start_s=0.45):
        until, recorded = shot.frames[5], len(street.actors) + 1
        assert_close(all_poses(scene)[:recorded, :until], all_poses(street)[:, :until], atol=1e-4, rtol=0)
        assert all(actor.present[:until].all() for actor in scene.actors[: recorded - 1])
        assert word not in ("add", "copy") or not scene.actors[-1].present[:until].any()


@pytest.fixture(scope="module")
def elsewhere(street):
    """The same street, in a world frame in which headings pass from pi to -pi."""
    world = pose(rotation_about("z", torch.tensor(3.14)), torch.tensor([30.0, -20, 5]))
    actors = [replace(a, world_from_box=world @ a.world_from_box) for a in street.actors]
    actors = tuple(replace(a, course_rad=(a.course_rad + 3.14 + torch.pi) % (2 * torch.pi) - torch.pi) for a in actors)
    static = replace(street.static, xyz=transform(world, street.static.xyz))
    scene = replace(street, world_from_ego=world @ street.world_from_ego, actors=actors, static=static)
    assert yaw_of(scene.world_from_ego).diff().abs().max() > 6
    return world, scene


@pytest.mark.parametrize("word", OF_ONE_ACTOR)
def test_an_edit_does_not_depend_on_the_world_frame(street, elsewhere, word):
    world, moved = elsewhere
    for edits, shot, scene in trials(word, street):
        there = all_poses(apply_edits(moved, shot, edits))[:, shot.window]
        assert_close(there, world @ all_poses(scene)[:, shot.window], atol=0.02, rtol=0)


def test_every_edit_reads_back_as_the_labels_record_it(tmp_path):
    edits = tuple(random_edit(word, random.Random(seed)) for word in OF_ONE_ACTOR for seed in range(4))
    path = tmp_path / "set.yaml"
    path.write_text(json.dumps({"scenarios": [{"name": "a", "scene": "b", "edits": list(map(as_entry, edits))}]}))
    assert [scenario.edits for scenario in read_scenarios(str(path)).values()] == [edits]
