"""`reindrive evaluate` for surround-view models, and its measures of agreement."""

import json
from pathlib import Path

import pytest

from reindrive.data_builders.surround_cases import Staging, open_for_layout
from reindrive.metrics.agreement import Places, disagreement
from reindrive.scene import Clip


def test_true_images_agree_and_a_changed_view_or_frame_shows_in_its_own_measure():
    scene = open_for_layout("synthetic:3+ring")
    staging = Staging.of(scene, Clip(5), 10, ("front", "front_left"))
    places, videos = Places(scene, staging.shots, staging.renderings), staging.recorded() // 2
    pairs = places.across_views(), places.across_frames()
    floors = [disagreement(videos, own) for own in pairs]
    assert max(floors) < 4
    one_view, odd_frames = videos.clone(), videos.clone()
    one_view[:, 1] += 100
    odd_frames[1::2] += 100
    assert [disagreement(one_view, own) for own in pairs] == [pytest.approx(100, abs=1), floors[1]]
    assert [disagreement(odd_frames, own) for own in pairs] == [floors[0], pytest.approx(100, abs=1)]


def test_two_models_are_compared_camera_by_camera_and_as_a_whole(cli):
    Path("set.yaml").write_text("scenarios: [{name: a, scene: 'synthetic:3+ring', cameras: [front, front_left]}]")
    off = [word for role in ("detector", "distribution", "consistency") for word in (f"--networks.{role}", "none")]
    options = ["--scenarios", "set.yaml", "--baseline", "frozendrive", "--solver_steps", 1, "--guidance", 1]
    result = json.loads(cli("evaluate", "--config", "panacea", *options, *off, "--min_size_px", 99, "--json").out)
    ((name, protocol),) = result["protocols"].items()
    assert (name, [row["scenario"] for row in protocol["videos"]]) == ("scenarios", ["a", "a.front_left"])
    metrics = protocol["metrics"]
    for key in ("view_disagreement", "flicker"):
        assert metrics[key]["videos"] == 1 and metrics[key]["value"] != metrics[key]["baseline"]
        assert metrics[f"recorded_{key}"]["value"] == metrics[f"recorded_{key}"]["baseline"] > 0
    assert metrics["background_error"]["videos"] == 2
    assert "Disagreement where cameras overlap" in Path(result["report"]).read_text()
