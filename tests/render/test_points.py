from dataclasses import replace

import pytest
import torch

from reindrive.logs import open_scene
from reindrive.logs.synthetic import true_video
from reindrive.render import Condition, Rendering, render_points
from reindrive.scene import Clip, Points, Shot
from reindrive.scene.edits import Roll, Shift


def error_on_coloured(rendering, video):
    coloured = rendering.rgb.bool().any(-1)
    return (rendering.rgb[coloured] / 255 - video[coloured] / 255).abs().mean()


@pytest.mark.parametrize(
    "edit", [Shift(actor="ego", left_m=1), Shift(actor="0", left_m=-3), Roll(actor="0", degrees=90)]
)
def test_points_and_the_independent_ray_caster_agree_on_an_edit(street, shot, edit):
    edited = edit(street, shot)
    rendering = render_points(edited, shot)
    error = error_on_coloured(rendering, true_video(edited, shot))
    assert error < 0.05
    assert error < 0.85 * error_on_coloured(rendering, true_video(street, shot))


def test_the_truth_of_no_edit_is_the_recording_and_a_seed_is_one_street(street, shot):
    assert torch.equal(true_video(street, shot), shot.recorded_video(street))
    assert torch.equal(open_scene("synthetic:1").static.rgb, street.static.rgb)
    assert true_video(replace(street, source="a real log"), shot) is None


def test_the_reference_is_the_first_recorded_frame_whatever_the_edit(street, shot, condition):
    edited = Shift(actor="ego", left_m=2)(street, shot)
    moved = Condition.of(edited, shot, render_points(edited, shot))
    assert torch.equal(moved.reference[0], shot.recorded_video(street)[0])
    assert not torch.equal(moved.control[0, 0], condition.control[0, 0])


def test_a_box_bounds_the_visible_pixels_and_a_glimpse_has_none():
    actor = torch.full((1, 20, 30), -1, dtype=torch.int32)
    actor[0, 0:8, 0:12] = 0
    actor[0, 2:10, 9:15] = 1
    actor[0, 12, 3] = actor[0, 19, 25] = 2
    boxes = Rendering(torch.empty(0), torch.empty(0), actor).visible_boxes(4)
    assert boxes[0].tolist() == [[0, 0, 12, 8], [9, 2, 15, 10], [0, 0, 0, 0], [0, 0, 0, 0]]


def test_an_empty_scene_is_black_and_has_no_boxes(street, shot):
    empty = replace(street, actors=(), static=Points.join([]))
    condition = Condition.of(empty, shot, render_points(empty, shot))
    assert not condition.control.any()
    assert condition.boxes.shape == (1, 9, 0, 4)


def test_dropped_frames_are_mid_grey(condition):
    control = condition.with_stride(4).control[0]
    assert torch.equal(control[[0, 4, 8]], condition.control[0, [0, 4, 8]])
    assert control[[1, 2, 3, 5, 6, 7]].unique().tolist() == [128]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_gpu_renders_what_the_cpu_does(street):
    shot = Shot.of(street, Clip(5, 480, 832))
    assert (render_points(street, shot, "cuda").rgb != render_points(street, shot).rgb).float().mean() < 1e-3
