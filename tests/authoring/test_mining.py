import json
import sys
from types import ModuleType

import pytest
import torch

from reindrive.authoring.mining import Misses
from reindrive.data_builders.cases import CaseConfig, build_cases
from reindrive.scene.scenarios import read_scenarios


def test_the_hardest_are_written_as_they_were_with_the_held_out(cli, scenarios, monkeypatch):
    seen, module = {}, ModuleType("hardness")
    module.score = lambda video, case, edited: seen.setdefault(case.scenario.name, len(edited))
    monkeypatch.setitem(sys.modules, "hardness", module)
    options = ("--scenarios", scenarios, "--function", "hardness:score", "--solver_steps", 1, "--workers", 1)
    ranking = json.loads(cli("mine", *options, "--output", "sets/hard.yaml", "--json").out)["ranking"]
    assert [tuple(row.values()) for row in ranking] == [("spin", 1, True), ("left", 0, False)]
    spin, _, held_out = read_scenarios(str(scenarios)).values()
    written = read_scenarios("sets/hard.yaml").values()
    for one, other in zip(written, (spin, held_out), strict=True):
        assert all(getattr(one, key) == getattr(other, key) for key in ("name", "scene", "start", "edits", "held_out"))
    assert "being ranked" in cli("mine", *options, "--output", scenarios, "--overwrite", "true", code=2).err


def test_the_default_score_is_the_share_of_sightings_that_the_detector_misses(scenarios):
    case = build_cases(CaseConfig(scenarios=str(scenarios), workers=1, completion="mirror"))[0]
    labels, numbers = case.labels, torch.arange(9)
    edited = [labels.actor_ids[int(labels.visible_boxes[4].view(-1, 2, 2).diff(dim=1).prod(-1).argmax())]]

    def misses(finds):
        return Misses(lambda frames: [labels.visible_boxes[n][: 99 * finds(n)] for n in frames], 8)(
            numbers, case, edited
        )

    assert [misses(lambda n: True), misses(lambda n: int(n) > 2), misses(lambda n: False)] == pytest.approx(
        [0, 0.25, 1]
    )
