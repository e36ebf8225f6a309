import json
import sys
from types import ModuleType, SimpleNamespace

import pytest
import torch
from torch.nn.functional import pad

from reindrive.authoring.misses import MIN_CONFIDENCE, Misses
from reindrive.data_builders.cases import CaseConfig, build_cases
from reindrive.media import resized
from reindrive.perception.detectors import DEFAULT_DETECTOR, load_scoring_detector
from reindrive.scene.labels import area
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


def test_a_set_whose_scores_all_tie_is_refused(cli, scenarios, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "hardness", SimpleNamespace(score=lambda *_: 1))
    options = ("--scenarios", scenarios, "--function", "hardness:score", "--solver_steps", 1, "--workers", 1)
    assert "none is the hardest" in cli("mine", *options, "--output", "hard.yaml", code=2).err
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    path = tmp_path_factory.mktemp("set") / "set.yaml"
    path.write_text("scenarios: [{name: a, scene: 'synthetic:1', start: 16}]")
    return build_cases(CaseConfig(scenarios=str(path), workers=1, completion="mirror"), with_truth=True)[0]


def largest(labels):
    return [labels.actor_ids[int(area(labels.visible_boxes[4]).argmax())]]


def test_the_default_score_is_the_miss_rate_over_all_thresholds(case):
    def misses(confidence):
        def detect(frames):
            found = [pad(case.labels.visible_boxes[n], (0, 1), value=confidence(int(n))) for n in frames]
            return [boxes[boxes[:, 4] > 0] for boxes in found]

        return Misses(detect, 8)(torch.arange(9), case, largest(case.labels))

    scores = [misses(lambda n: 1), misses(lambda n: float(n > 2)), misses(lambda n: 0.1), misses(lambda n: 0)]
    assert scores == pytest.approx([0, 2 / 7, 0.9, 1])  # it is in view in seven frames


def test_the_default_score_ranks_small_videos_by_their_damage(case):
    misses = Misses(load_scoring_detector(DEFAULT_DETECTOR, MIN_CONFIDENCE, torch.device("cpu"), torch.float32), 1)

    def blurred(times):
        return torch.stack([resized(resized(frame, 64 // times, 112 // times), 64, 112) for frame in case.truth])

    clean, soft, melted = (misses(blurred(times), case, largest(case.labels)) for times in (1, 3, 8))
    assert clean < 0.3 and clean < soft < melted
