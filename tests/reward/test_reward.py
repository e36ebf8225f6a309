import math
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from reindrive.config.compute import Compute
from reindrive.config.seeds import seeded
from reindrive.generators.base import sample_latents
from reindrive.render.units import Units
from reindrive.reward.calibration import calibration_error, fit_temperature
from reindrive.reward.hardening import Ordering, hardened
from reindrive.reward.judge import Architecture, Judge, PairHead, require_access
from reindrive.reward.pairwise import PairwiseReward, RewardConfig, win_rates

FP32 = Compute(precision="fp32", device="cpu")
# Areas 400 and 1200.
UNITS = Units(torch.tensor([0, 1]), torch.tensor([[10.0, 10, 30, 30], [50, 20, 90, 50]]), torch.tensor([0, 0]))


class Brightness(torch.nn.Module):
    """A judge whose logit is the difference of two crops' mean values, out of 255."""

    architecture, width = Architecture(crop_px=8), 1

    def __init__(self):
        super().__init__()
        self.backbone, self.embedded = torch.nn.Identity(), 0

    def embed(self, crops):
        self.embedded += len(crops)
        return 255 * crops.mean((1, 2, 3))[:, None]

    def head(self, features):
        return features - features.mT


def flat_videos(values):
    """`values` [N, T] as videos of one shade per frame."""
    return torch.tensor(values, dtype=torch.uint8)[..., None, None, None].expand(-1, -1, 64, 112, 3)


def test_the_head_is_antisymmetric_and_equals_an_mlp_on_concatenations():
    torch.manual_seed(0)
    head, features = PairHead(6, 5), torch.randn(4, 6)
    weight = torch.cat([head.first.weight, head.second.weight], dim=1)

    def s(a, b):
        return head.rest(weight @ torch.cat([a, b]) + head.first.bias)[0]

    probability = head(features).sigmoid()
    assert_close(probability[1, 3], ((s(features[1], features[3]) - s(features[3], features[1])) / 2).sigmoid())
    assert_close(probability + probability.T, torch.ones(4, 4))
    assert probability.diagonal().tolist() == [0.5] * 4


def test_a_win_must_be_decisive():
    preferences = torch.tensor([[0.5, 0.86, 0.99], [0.14, 0.5, 0.85], [0.01, 0.15, 0.5]])
    assert win_rates(preferences, 0.85).tolist() == [1, 0, 0]


def test_a_videos_reward_weighs_units_by_area_and_each_crop_is_embedded_once(condition):
    boxes = torch.zeros(1, 2, 2, 4)
    boxes[0, :, 0], boxes[0, :, 1] = UNITS.box, torch.tensor([0, 0, 60, 60])
    scene = replace(condition, boxes=boxes, is_vehicle=torch.tensor([True, False]))
    judge = Brightness()
    # sigmoid(1) is 0.73, and sigmoid(2) is 0.88.
    verdict = PairwiseReward(judge, RewardConfig(), FP32)(flat_videos([[9, 0], [1, 2], [0, 4]]), scene)
    assert verdict.scores.tolist() == [[1, 0, 0], [0, 0.5, 1]]
    assert_close(verdict.per_video, torch.tensor([0.25, 0.375, 0.75]))
    assert judge.embedded == 6


def test_win_probability_is_the_area_weighted_mean_probability():
    reward = PairwiseReward(Brightness(), RewardConfig(), FP32)
    after, before = flat_videos([[12, 10], [10, 11]])
    expected = 0.25 / (1 + math.exp(-2)) + 0.75 / (1 + math.exp(1))
    assert reward.win_probability(after, before, UNITS) == pytest.approx(expected, abs=1e-4)
    assert reward.win_probability(before, before, UNITS) == 0.5


def test_a_detector_looks_at_the_first_video_only_and_may_find_nothing(condition):
    reward, seen = PairwiseReward(Brightness(), RewardConfig(), FP32), []
    reward.detector = lambda video: seen.append(int(video.max())) or [torch.empty(0, 4)] * len(video)
    assert reward(flat_videos([[7, 7], [9, 9]]), condition).per_video.tolist() == [0, 0]
    assert seen == [7]


def test_dinov3_gives_its_cls_token_and_not_its_default_patch_mean():
    judge = Judge(Architecture("vit_small_patch16_dinov3.lvd1689m", pretrained=False, crop_px=32, layers=()))
    crops = torch.rand(2, 3, 32, 32, generator=seeded(0))
    mean, deviation = (torch.tensor(judge.backbone.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    tokens = judge.backbone.forward_features((crops - mean) / deviation)
    assert_close(judge.embed(crops), judge.backbone.pool(tokens, "token"))


def test_a_convolutional_judge_comes_back_from_disk_whole(tmp_path):
    judge = Judge(Architecture("test_resnet", pretrained=False, crop_px=32, layers=(1, 2)))
    judge.save(tmp_path, {})
    loaded, crops = Judge.load(str(tmp_path)), torch.rand(3, 3, 32, 32, generator=seeded(0))
    assert_close(loaded.head(loaded.embed(crops)), judge.head(judge.embed(crops)))


def test_the_bundled_judge_prefers_a_sample_given_every_frame_to_one_given_every_fourth(nano, condition):
    good, bad = (
        nano.decode(sample_latents(nano, nano.prepare(condition.with_stride(s)), [seeded(0)], 5)) for s in (1, 4)
    )
    reward = PairwiseReward(Judge.load("nano"), RewardConfig(), FP32)
    assert reward.win_probability(good[0], bad[0], Units.from_scene(condition)) > 0.6


def test_the_bundled_judge_is_not_won_by_contrast(nano, condition):
    video = nano.decode(sample_latents(nano, nano.prepare(condition), [seeded(0)], 4))[0]
    boosted = (1.5 * (video.float() - 110) + 110).clamp(0, 255).byte()
    reward = PairwiseReward(Judge.load("nano"), RewardConfig(), FP32)
    assert reward.win_probability(boosted, video, Units.from_scene(condition)) < 0.5


@pytest.mark.parametrize(("rungs", "base"), [(2, 0), (4, 1)])
def test_hardening_keeps_the_ladders_order_and_lets_no_overdone_crop_win(condition, rungs, base):
    ladder = list(condition.control[0, :rungs, 20:50, 10:50])
    crops, ordering = hardened(ladder, base, seeded(0)), Ordering.of_hardened(rungs, base)
    plain, edited, *overdone, recoded, _ = range(rungs, len(crops))
    assert torch.equal(crops[plain], ladder[base])
    assert not any(torch.equal(crops[changed], ladder[base]) for changed in (edited, *overdone))
    assert set(Ordering.of_ladder(rungs).wins) | {(edited, rungs - 1), (plain, overdone[1])} <= set(ordering.wins)
    assert not {winner for winner, _ in ordering.wins} & set(overdone)
    assert {(plain, edited), (plain, recoded)} <= set(ordering.ties)


def test_a_judge_that_stops_early_reads_the_same_early_features():
    def embedded(**settings):
        torch.manual_seed(0)
        judge = Judge(Architecture("test_vit", pretrained=False, crop_px=32, layers=(1,), **settings))
        return judge.embed(torch.rand(2, 3, 32, 32, generator=seeded(0)))

    whole, short = embedded().chunk(2, dim=1), embedded(blocks=2, spread=True).chunk(3, dim=1)
    assert_close(short[1], whole[1])
    assert not torch.allclose(short[0], whole[0])


def test_a_judges_backbone_is_asked_for_without_loading_it(monkeypatch):
    asked = []
    monkeypatch.setattr("reindrive.reward.judge.require_hub_file", lambda *place: asked.append(place))
    monkeypatch.delattr("timm.create_model")
    require_access("footage")
    assert asked == [("timm/vit_small_patch14_dinov2.lvd142m", "model.safetensors")]


def test_calibration_undoes_overconfidence():
    dice = seeded(0)
    true = 2 * torch.randn(20_000, generator=dice)
    of_winners = torch.where(torch.rand(len(true), generator=dice) < true.sigmoid(), true, -true)
    assert fit_temperature(3 * of_winners) == pytest.approx(3, rel=0.05)
    assert calibration_error(of_winners) < 0.01 < 0.1 < calibration_error(3 * of_winners)
