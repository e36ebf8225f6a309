import math

import pytest
import torch
from torch.testing import assert_close

from reindrive.config.command import parse
from reindrive.config.errors import UserError
from reindrive.render.units import Units
from reindrive.reward.compose import Composed, PerVideo, build_reward, own_rewards
from reindrive.reward.examples import Painted
from reindrive.reward.pairwise import RewardConfig, Verdict
from reindrive.rl.config import RlConfig

UNITS = Units(torch.tensor([0, 1]), torch.tensor([[2.0, 2, 14, 14]] * 2), torch.tensor([0, 0]))
# The first video flickers, and is black in its second frame. The second is steady, and black in its first.
VIDEOS = torch.tensor([[90, 0, 90], [10, 30, 50]], dtype=torch.uint8)[..., None, None, None].expand(-1, -1, 16, 16, 3)
EXAMPLES = {"reindrive.reward.examples:Painted": 1.0, "reindrive.reward.examples:steadier": 0.25}


def judged(reward, videos=VIDEOS, units=UNITS):
    return reward.verdict(reward.features(videos, None, units), units)


def test_rewards_by_import_path_are_standardised_and_summed_with_their_weights():
    verdict = judged(build_reward(RewardConfig(weights=EXAMPLES), None))
    assert_close(verdict.scores, torch.tensor([[0.75, -0.75], [-1.25, 1.25]]))


def test_features_made_apart_give_the_groups_verdict_on_a_rank_that_made_none():
    config = RewardConfig(weights=EXAMPLES)
    features = torch.cat([build_reward(config, None).features(video[None], None, UNITS) for video in VIDEOS])
    assert_close(build_reward(config, None).verdict(features, UNITS).scores, judged(build_reward(config, None)).scores)


def test_the_judge_alone_keeps_its_scores_and_a_tied_term_adds_nothing():
    assert judged(build_reward(RewardConfig(), Painted())).scores.tolist() == [[0, -1], [-1, 0]]
    tied = Composed({"a": (Painted(), 2.0), "b": (PerVideo(lambda *_: [0.3, 0.3]), 9.0)})
    assert judged(tied).scores.tolist() == [[2, -2], [-2, 2]]


def test_without_units_the_per_video_terms_still_rank():
    assert judged(build_reward(RewardConfig(weights=EXAMPLES), None), units=UNITS[:0]).tolist() == [-0.25, 0.25]
    assert judged(build_reward(RewardConfig(), Painted()), units=UNITS[:0]).per_video.tolist() == [0, 0]


@pytest.mark.parametrize("scores", [None, [1.0], [1.0, math.nan], [[1.0], [2.0]], Verdict(UNITS, torch.zeros(2, 2))])
def test_a_reward_that_cannot_rank_the_group_is_refused_by_name(scores):
    with pytest.raises(UserError, match="mine must return finite scores of shape"):
        judged(Composed({"mine": (PerVideo(lambda *_: scores), 1.0)}))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"weights": {"judge": 0.0}}, "not 0"),
        ({"weights": {"judge": 1.0}, "function": "a:b"}, "both set"),
        ({"weights": {"jugde": 1.0}}, "cannot import"),
        ({"function": "json"}, "cannot be called"),
    ],
)
def test_wrong_settings_are_refused_before_any_model_loads(settings, words):
    with pytest.raises(UserError, match=words):
        own_rewards(RewardConfig(**settings))


def test_weights_are_typed_as_one_option():
    typed = ["--reward.weights", '{judge: 1, "my.module:name": 0.3}']
    assert parse("rl", RlConfig, typed)[0].reward.terms == {"judge": 1, "my.module:name": 0.3}
    assert parse("rl", RlConfig, [])[0].reward.terms == {"judge": 1}
