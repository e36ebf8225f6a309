from dataclasses import replace

import pytest
import torch

from reindrive.config.errors import UserError
from reindrive.config.parallel import in_workers
from reindrive.config.seeds import seeded
from reindrive.data_builders.clips import ClipSampling, recorded_shots, training_clips
from reindrive.data_builders.damage import elastic, motion_blur
from reindrive.data_builders.masking import erosion_mask, masked, side_mask
from reindrive.logs import open_scene
from reindrive.render import Rendering
from reindrive.scene import Clip


def test_erosion_follows_depth_jumps_by_one_to_eight_pixels():
    depth = torch.full((2, 480, 200), 10.0)
    depth[..., 50:] = 10.5  # too small a jump
    depth[..., 100:] = 20
    depth[..., 150:] = torch.inf  # not between valid pixels
    widths = set()
    for seed in range(40):
        mask = erosion_mask(depth[:1, :, :], seeded(seed))
        columns = mask[0, 0].nonzero()[:, 0].tolist()
        assert columns[0] + columns[-1] == 200
        widths.add(len(columns) // 2)
    assert widths == set(range(1, 9))


def test_masks_are_black_and_held_across_a_clip():
    white = torch.full((5, 64, 112, 3), 255, dtype=torch.uint8)
    rendering = Rendering(white, torch.ones(5, 64, 112), torch.full((5, 64, 112), -1))
    clips = torch.stack([masked(rendering, seeded(seed), torch.zeros(0)).rgb for seed in range(20)])
    assert (clips == clips[:, :1]).all()
    assert clips.unique().tolist() == [0, 255]
    assert 10 < (clips == 0).flatten(1).any(1).sum() < 20


def test_training_clips_cover_every_stride(stored_street):
    clips = training_clips(str(stored_street), Clip(), ClipSampling(per_scene=4, variants=10), seed=0)
    blanks = {int((c.control == 128).flatten(2).all(2).sum()) for clip in clips for c in clip.conditions}
    assert blanks == {0, 4, 6}


@pytest.mark.parametrize("within", [0, 10])
def test_a_model_cannot_learn_to_copy_its_reference_into_the_first_frame(within, stored_street):
    sampling = ClipSampling(per_scene=2, variants=5, reference_within=within, completion="mirror")
    clips = training_clips(str(stored_street), Clip(), sampling, seed=0)
    assert {torch.equal(clip.video[0], c.reference[0]) for clip in clips for c in clip.conditions} == {within == 0}


def test_a_hidden_side_moves_with_its_vehicle_and_spares_all_else():
    actor = torch.full((2, 40, 80), -1)
    actor[0, 5:15, 10:30], actor[1, 15:25, 30:50], actor[:, 30:, 60:] = 0, 0, 1
    masks = torch.stack([side_mask(actor, torch.tensor([0, 2]), seeded(seed)) for seed in range(30)])
    assert not masks[:, actor != 0].any()
    assert torch.equal(masks[:, 0, 5:15, 10:30], masks[:, 1, 15:25, 30:50])
    shares = masks[:, actor == 0].float().mean(1)
    assert 0.1 < shares.min() < 0.5 and shares.max() == 1


def test_clips_come_from_the_three_front_cameras_unless_told_otherwise(street, monkeypatch):
    rig = replace(street, cameras=street.cameras | {"rear": street.cameras["front"]})
    monkeypatch.setattr("reindrive.data_builders.clips.open_scene", lambda _: rig)
    shots = recorded_shots("rig", Clip(49), 10, seed=0, completion="mirror")
    assert {shot.camera_name for _, shot in shots} == {"front", "front_left", "front_right"}
    assert len(training_clips("rig", Clip(49, 16, 16), ClipSampling(cameras=1, completion="mirror"), seed=0)) == 1


@pytest.mark.parametrize("damage", [motion_blur, elastic])
def test_damage_grows_with_strength_from_nothing(damage, condition):
    crop = condition.reference[0].permute(2, 0, 1) / 255
    none, some, much = ((damage(crop, strength, seeded(0)) - crop).abs().mean() for strength in (0, 0.3, 1))
    assert none < 1e-5 < some < much


def test_workers_keep_the_order_and_hand_back_a_users_mistake_as_it_is():
    assert list(in_workers(abs, [-3, -1, -2, -5], workers=2)) == [3, 1, 2, 5]
    with pytest.raises(UserError, match=r"^nowhere does not exist"):
        list(in_workers(open_scene, ["nowhere", "nowhere"], workers=2))
