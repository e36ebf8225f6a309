import json

import pytest
import torch
import trimesh
from safetensors.torch import load_file

from reindrive.completion import completion_digest, load_completer
from reindrive.completion.meshes import Axes, read_triangles
from reindrive.completion.surfaces import Surface


def box(*size):
    return torch.tensor(trimesh.creation.box(size).triangles).float()


def export(path, seed):
    """A synthetic vehicle as ShapeNet would hold it: about one unit long, nose to -z, roof to y."""
    x, y, z = read_triangles(f"synthetic:{seed}", Axes()).unbind(-1)
    path.parent.mkdir(parents=True, exist_ok=True)
    trimesh.Trimesh(**trimesh.triangles.to_kwargs(torch.stack([-y, z, -x], -1).numpy() / 5)).export(path)
    return str(path)


def test_a_surface_has_no_inside_and_faces_outward_whatever_the_winding():
    surface = Surface.of(torch.cat([box(4, 2, 1.5).flip(1), box(3, 1, 0.8)]) + 7)
    assert surface.size_m.tolist() == [4, 2, 1.5]
    assert ((2 * surface.xyz / surface.size_m).abs().amax(1) > 0.999).float().mean() > 0.995
    assert ((surface.xyz * surface.normal).sum(1) > 0).float().mean() > 0.995
    assert torch.equal(surface.seen_from(torch.tensor([20.0, 0, 0])), surface.normal[:, 0] > 0.9)


@pytest.mark.parametrize("suffix", [".obj", ".ply", ".stl", ".off", ".glb"])
def test_a_mesh_file_comes_back_upright_and_nose_forward(tmp_path, suffix):
    read, true = read_triangles(export(tmp_path / f"car{suffix}", 3), Axes()), read_triangles("synthetic:3", Axes())
    low, high = true.flatten(0, 1).aminmax(dim=0)
    torch.testing.assert_close(read, (true - low) * 4.5 / (high - low)[0], atol=1e-4, rtol=0)


def test_an_obj_file_reads_the_same_however_it_was_saved(tmp_path):
    clean = read_triangles(export(tmp_path / "car.obj", 3), Axes())
    lines = [line for line in (tmp_path / "car.obj").read_text().splitlines() if not line.startswith("#")]
    (tmp_path / "CAR.OBJ").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    assert torch.equal(read_triangles(str(tmp_path / "CAR.OBJ"), Axes()), clean)


def test_training_on_a_folder_lowers_the_loss_and_gives_a_model_that_loads(cli, tmp_path):
    for seed in range(3):
        export(tmp_path / f"cars/{seed}/models/model_normalized.obj", seed)
    (tmp_path / "cars/broken.ply").write_text("not a mesh")
    options = ["completion", "--meshes", "cars", "--batch", 2, "--warmup_steps", 0, "--precision", "fp32", "--json"]
    done = cli(*options, "--steps", 12)
    assert "Left out: cannot read cars/broken.ply" in done.err
    folder = json.loads(done.out)["completion"]
    saved = json.loads((tmp_path / folder / "checkpoints/step-00000012/checkpoint.json").read_text())
    losses = [loss for _, loss in saved["progress"]["history"]["train/loss"]]
    assert max(losses[-3:]) < losses[0]
    before = completion_digest(folder), load_completer(folder)
    assert "Resuming" in cli(*options, "--steps", 13).err
    assert completion_digest(folder) != before[0]
    stored = load_file(tmp_path / folder / "completion.safetensors")["anchors"]
    assert torch.equal(load_completer(folder).network.anchors, stored)


def test_meshes_that_cannot_be_trained_on_are_refused_with_the_fix(cli, tmp_path):
    assert "does not exist" in cli("completion", "--meshes", "cars", code=2).err
    (tmp_path / "cars").mkdir()
    assert "holds no mesh" in cli("completion", "--meshes", "cars", code=2).err
    export(tmp_path / "cars/a.obj", 0)
    assert "at least two" in cli("completion", "--meshes", "cars", code=2).err
    assert "--axes.forward" in cli("completion", "--meshes", "cars", "--axes.forward", "x", code=2).err
    assert "two different axes" in cli("completion", "--axes.up", "z", code=2).err
    assert not (tmp_path / "runs").exists()
