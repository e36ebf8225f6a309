import json

import torch

from reindrive.scoring.audit import CHANGES, PLACE, summarise


def test_each_share_counts_the_pairs_that_it_names():
    """This judge is right but for swirls, which it cannot see, and speckles, which it likes. It dislikes a roll."""
    worth = torch.tensor([0.0] + [-5.0] * len(CHANGES))
    for name, value in {"swirl": 0, "speckled": 5, "rolled": -9, "dark": 0}.items():
        worth[PLACE[name]] = value
    result = summarise((worth[:, None] - worth)[None], 0.85)
    assert (result["trained_accuracy"], result["unseen_accuracy"]) == (1, 7.5 / 8)
    assert [name for name, share in result["cheat_wins"].items() if share] == ["speckled"]
    assert [result["harmless"][name]["loses_to_damage"] for name in ("rolled", "dark")] == [1, 0]


def test_the_bundled_judge_sees_damage_and_no_cheat_on_cars_it_never_met(cli, data):
    (frame,) = (data / "kitti").rglob("image_02/data/0000000010.*")
    result = json.loads(cli("audit", frame, "--json").out)
    assert result["vehicles"] >= 3
    assert result["trained_accuracy"] >= 0.95 and result["unseen_accuracy"] >= 0.85
    assert not any(result["cheat_wins"].values())
    assert result["harmless"]["rolled"]["beats_damage"] >= 0.9
