from dataclasses import replace

import pytest
import torch
import trimesh
from scipy.ndimage import binary_fill_holes

from reindrive.completion import complete_vehicles, find_completion, load_completer
from reindrive.completion.measure import MeasureConfig, measure
from reindrive.completion.meshes import Axes
from reindrive.completion.shell import Shell, outer_faces
from reindrive.completion.surfaces import Surface
from reindrive.config.errors import UserError
from reindrive.config.seeds import seeded
from reindrive.data_builders.clips import ClipSampling, training_clips
from reindrive.render import render_points
from reindrive.scene import Clip, Points, Shot
from reindrive.scene.edits import Spin, apply_edits
from reindrive.scene.selection import select_actor

FULL_SIZE = Clip(1, 480, 832)


def alone(scene, shot, name):
    actor = next(actor for actor in scene.actors if actor.id == name)
    return replace(scene, actors=(actor,), static=Points.join([]))


def holes(scene, shot, completion):
    """Pixels within the vehicle's outline through which the background shows."""
    drawn = (render_points(complete_vehicles(scene, shot, completion), shot).actor[0] == 0).numpy()
    assert drawn.sum() > 200
    return int(binary_fill_holes(drawn).sum() - drawn.sum())


def test_the_bundled_model_is_30_percent_nearer_the_truth_than_mirroring():
    assert sum(path.stat().st_size for path in find_completion("nano").iterdir()) < 4_000_000
    scores = measure(MeasureConfig(meshes="synthetic:300-305"))
    for name in ("chamfer_m", "chamfer_above_floor_m"):
        assert scores[name]["model"] < 0.7 * scores[name]["mirror"] < 0.7 * scores[name]["none"]


def test_it_also_beats_mirroring_on_a_real_cars_mesh(data):
    prius = MeasureConfig(meshes=str(data / "car-mesh/hybrid_body.obj"), axes=Axes("-y", "z"), views=8)
    scores = measure(prius)["chamfer_m"]
    assert scores["model"] < 0.8 * scores["mirror"]


def test_no_real_car_that_is_turned_round_can_be_seen_through(kitti):
    shot, open_px = Shot.of(kitti, FULL_SIZE, start=8), {"none": [], "mirror": [], "nano": []}
    for name in "12456789":
        scene = alone(apply_edits(kitti, shot, [Spin(actor=name, degrees=180, duration_s=0)]), shot, name)
        for completion, counts in open_px.items():
            counts.append(holes(scene, shot, completion))
    assert sum(open_px["none"]) > sum(open_px["mirror"]) > 20
    assert not any(open_px["nano"])


@pytest.mark.parametrize(("log", "clip"), [("street", Clip()), ("kitti", FULL_SIZE)])
def test_completed_points_are_black_and_leave_the_recorded_colours_showing(request, log, clip):
    scene = request.getfixturevalue(log)
    shot = Shot.of(scene, clip, start=8)
    scene = alone(scene, shot, select_actor(scene, shot, "nearest"))
    bare, whole = (complete_vehicles(scene, shot, name) for name in ("none", "nano"))
    points = whole.actors[0].points
    assert not bare.actors[0].points.completed.any()
    assert torch.equal(points.xyz[~points.completed], bare.actors[0].points.xyz)
    assert points.completed.any()
    assert not points.rgb[points.completed].any()
    before, after = ((render_points(shown, shot).rgb > 0).any(-1) for shown in (bare, whole))
    assert after[before].float().mean() > 0.93


def test_only_vehicles_in_view_are_completed_and_each_once(street, shot, monkeypatch):
    made, around = [], Shell.around
    monkeypatch.setattr(Shell, "around", lambda *given: made.append(1) or around(*given))
    load_completer("nano")._shells.clear()
    done = complete_vehicles(street, shot, "nano")
    changed = [after is not before for before, after in zip(street.actors, done.actors, strict=True)]
    boxes = render_points(street, shot).visible_boxes(len(changed))
    vehicles = torch.tensor([actor.is_vehicle for actor in street.actors])
    assert torch.tensor(changed)[vehicles & ((boxes[..., 3] - boxes[..., 1]).amax(0) > 12)].all()
    assert 0 < sum(changed) < vehicles.sum()
    spun = apply_edits(street, shot, [Spin(actor="nearest", degrees=90)])
    complete_vehicles(spun, shot, "nano")
    assert len(made) == sum(changed)


@pytest.mark.parametrize("count", [1, 5, 500])
@pytest.mark.parametrize("size_m", [(4.0, 1.8, 1.5), (30.0, 2.6, 3.5)])
def test_any_cloud_in_any_box_is_completed_to_fill_that_box(street, count, size_m):
    size_m = torch.tensor(size_m)
    points = Points.black((torch.rand(count, 3, generator=seeded(count)) - 0.5) * size_m)
    xyz = load_completer("nano")(replace(street.actors[0], size_m=size_m, points=points), 0.1).points.xyz[count:]
    assert (xyz.abs() <= size_m / 2 + 1e-4).all()
    assert (xyz.amax(0) - xyz.amin(0) > 0.7 * size_m).all()


@pytest.mark.parametrize("open_side", [False, True])
def test_the_skin_is_closed_even_where_the_points_leave_a_side_open(open_side):
    xyz = Surface.of(torch.tensor(trimesh.creation.box((4, 2, 2)).triangles).float()).xyz[:1500]
    xyz = xyz[xyz[:, 0] < 1.99] if open_side else xyz
    assert trimesh.Trimesh(xyz, outer_faces(xyz, 0.7)).area == pytest.approx(40, rel=0.1)


def test_a_wrong_name_is_refused_with_the_choices(street, shot, tmp_path):
    assert complete_vehicles(street, shot, "Mirror") is street
    with pytest.raises(UserError, match="Did you mean 'mirror'"):
        ClipSampling(completion="miror")
    with pytest.raises(UserError, match=r"folder with completion\.json"):
        complete_vehicles(street, shot, str(tmp_path))
    (tmp_path / "completion.json").write_text('{"format_version": 1, "architecture": {"centres": [128, 64]}}')
    with pytest.raises(UserError, match="Train it again"):
        complete_vehicles(street, shot, str(tmp_path))


def test_training_clips_are_completed_as_asked(stored_street):
    samplings = (ClipSampling(per_scene=2, variants=1, completion=name) for name in ("none", "nano"))
    bare, whole = (training_clips(str(stored_street), Clip(), sampling, seed=0) for sampling in samplings)
    assert all(torch.equal(a.video, b.video) for a, b in zip(bare, whole, strict=True))
    assert any((a.conditions[0].control != b.conditions[0].control).any() for a, b in zip(bare, whole, strict=True))
