"""Each metric against answers that are known without it."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import timm
import torch
from torchmetrics.image.fid import _compute_fid
from torchvision.transforms.v2.functional import gaussian_blur

from reindrive.config.errors import UserError
from reindrive.config.seeds import seeded
from reindrive.geometry import Camera
from reindrive.logs.synthetic import true_video
from reindrive.metrics.agents import agent_ious, matched_ious
from reindrive.metrics.frames import blend, consistency, frechet_distance, sharpness, smoothness
from reindrive.metrics.lanes import bright_ridges, drawn_lines, lane_ious
from reindrive.metrics.networks import NetworkChoices, find_networks
from reindrive.metrics.true_error import TrueError
from reindrive.metrics.truth import true_errors
from reindrive.render.units import Units
from reindrive.scene import Clip, Shot
from reindrive.scene.labels import Labels

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def labels(street, shot, condition):
    return Labels.of(street, shot, condition.boxes[0], torch.ones(condition.boxes.shape[1:3]))


@pytest.fixture(scope="module")
def truth(street, shot):
    return true_video(street, shot)


def flat(*greys):
    return torch.tensor(greys, dtype=torch.uint8).view(-1, 1, 1, 1).expand(-1, 16, 16, 3)


def network(role, name):
    return find_networks(NetworkChoices(**{role: name}))[role](CPU)


def test_a_box_takes_the_nearest_centre_under_ten_pixels_or_scores_nothing():
    expected = torch.tensor([[0.0, 0, 100, 100], [200, 0, 300, 100], [400, 0, 500, 100]])
    found = torch.tensor([[25.0, 25, 75, 75], [1, 0, 101, 100], [209, 0, 309, 100], [410, 0, 510, 100]])
    assert matched_ious(expected, found).tolist() == pytest.approx([0.25, 91 / 109, 0])
    assert matched_ious(expected, found[:0]).tolist() == [0, 0, 0]


def test_only_whole_vehicles_count_and_they_are_matched_at_480_by_320(labels, truth):
    boxes = torch.tensor([[[28.0, 16, 56, 32], [-1, 0, 20, 20], [0, 0, 0, 0], [60, 10, 70, 40]]])
    labels = replace(labels, projected_boxes=boxes, categories=("van", "car", "car", "pedestrian"))

    def detector(frames):
        assert frames.shape == (1, 320, 480, 3)
        return [torch.tensor([[120.0, 80, 240, 160]])]

    assert agent_ious(truth, labels, detector, [0]).tolist() == pytest.approx([1])


def test_a_real_detector_finds_a_recorded_drives_cars_where_its_boxes_are(kitti):
    shot, actors = Shot.of(kitti, Clip(1, 480, 832), start=16), len(kitti.actors)
    labels = Labels.of(kitti, shot, torch.zeros(1, actors, 4), torch.zeros(1, actors))
    detector, video = network("detector", NetworkChoices.detector).run, shot.recorded_video(kitti)
    right, flipped = (agent_ious(shown, labels, detector, [0]).mean() for shown in (video, video.flip(2)))
    assert right > 0.5 > 5 * flipped


def test_a_map_line_is_drawn_20_of_1280_rows_thick_up_to_75_metres(labels):
    camera = Camera(360, 640, 500, 500, 320, 180, torch.eye(4))
    ahead = (torch.tensor([[0, 1.5, -50], [0, 1.5, 500]]),)
    one = replace(
        labels, shot=replace(labels.shot, camera=camera), world_from_camera=torch.eye(4)[None], map_lines=ahead
    )
    rows, columns = next(drawn_lines(one)).nonzero().T
    assert (rows.min(), rows.max()) == (180 + 500 * 1.5 / 75, 359)
    assert len(columns.unique()) == pytest.approx(20 * 360 / 1280, abs=1)
    assert columns.float().mean() + 0.5 == pytest.approx(320, abs=0.6)


def test_finding_no_lanes_still_scores_nearly_half_and_the_map_itself_scores_all(labels, truth):
    drawn = drawn_lines(labels)
    assert (lane_ious(truth, labels, lambda _: next(drawn)[None]) == 1).all()
    nothing = lane_ious(truth, labels, lambda frames: torch.zeros(frames.shape[:3]))
    assert not nothing[:, 0].any()
    assert 0.47 < nothing.mean() < 0.5


def test_the_ridge_filter_prefers_lines_that_are_where_the_map_says(labels, truth):
    right, moved = (lane_ious(video, labels, bright_ridges)[:, 0].mean() for video in (truth, truth.roll(6, 2)))
    assert right > 3 * moved


def test_the_frechet_distance_has_its_closed_form_and_agrees_with_torchmetrics():
    one, other = (torch.randn(count, 8, generator=seeded(count)).double() for count in (50, 70))
    stock = _compute_fid(one.mean(0), one.T.cov(), other.mean(0), other.T.cov())
    assert frechet_distance(one, other) == pytest.approx(float(stock))
    few = torch.randn(5, 300, generator=seeded(0))
    assert frechet_distance(few, few + 2) == pytest.approx(300 * 4)
    centred = few - few.mean(0)
    assert frechet_distance(centred, 3 * centred) == pytest.approx(4 * float(few.var(0).sum()))


def test_consistency_averages_the_cosines_with_the_first_and_previous_frames():
    assert consistency(torch.tensor([[1.0, 0], [0, 2], [0, 1], [-1, 0]])) == pytest.approx(1 / 6)


def test_smoothness_is_one_for_an_even_fade_and_falls_with_flicker():
    assert smoothness(flat(0, 10, 20, 30, 40), blend) == 1
    assert smoothness(flat(0, 102, 0, 0, 0), blend) == pytest.approx(0.8)


def test_sharpness_falls_with_blur(truth):
    blurred = gaussian_blur(truth.permute(0, 3, 1, 2), 7).permute(0, 2, 3, 1)
    assert (sharpness(blurred) < 0.8 * sharpness(truth)).all()
    assert sharpness(flat(9)) == 0


def test_true_error_is_zero_for_the_truth_and_tells_vehicles_from_background(truth, condition):
    error, damaged = TrueError(CPU), truth.clone()
    for window in Units.from_scene(condition).windows():
        damaged[window] = 0
    scores = true_errors(error, damaged, truth, condition, 12)
    assert scores["vehicle_error"] > 0.3
    assert scores["background_error"] == pytest.approx(0, abs=1e-9)
    assert true_errors(error, truth, truth, condition, 500) == {"background_error": pytest.approx(0, abs=1e-9)}


def test_the_standard_networks_run_on_frames_without_their_weights(truth, monkeypatch):
    from torch_fidelity import feature_extractor_inceptionv3 as inception

    monkeypatch.setattr(inception, "load_state_dict_from_url", lambda *_, **__: {})
    monkeypatch.setattr(inception.FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained, **given: create(name, depth=1, **given))
    for role, name, features in (("distribution", "Inception", 2048), ("consistency", "clip", 512)):
        loaded = network(role, name)
        assert loaded.is_standard
        assert loaded.run(truth[:1]).shape == (1, features)


def test_musiq_sees_frames_of_at_most_512_pixels_and_is_divided_by_100(monkeypatch):
    scorer = SimpleNamespace(create_metric=lambda name, device: lambda x: x.new_full((len(x), 1), x.shape[3]) * x.max())
    monkeypatch.setitem(sys.modules, "pyiqa", scorer)
    white = torch.full((1, 480, 832, 3), 255, dtype=torch.uint8)
    assert network("quality", "musiq").run(white).tolist() == pytest.approx([5.12])
    monkeypatch.setitem(sys.modules, "pyiqa", None)
    with pytest.raises(UserError, match="pip install pyiqa"):
        network("quality", "musiq")


def test_a_default_network_that_cannot_load_costs_only_its_metric(monkeypatch):
    def offline(*_, **__):
        raise OSError("no connection")

    monkeypatch.setattr(timm, "create_model", offline)
    assert "no connection" in network("distribution", NetworkChoices.distribution).why_missing
    with pytest.raises(UserError, match="no connection"):
        network("distribution", "resnet50.a1_in1k")
