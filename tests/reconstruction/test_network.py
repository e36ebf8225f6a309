import json
from dataclasses import replace

import pytest
import torch

from reindrive.config.command import parse
from reindrive.config.seeds import seeded
from reindrive.geometry import pose, rotation_about
from reindrive.reconstruction.losses import LossConfig, ReconstructionLoss, _covered
from reindrive.reconstruction.network import Architecture, Reconstructor
from reindrive.reconstruction.takes import TakeSettings, record_takes
from reindrive.reconstruction.train import ReconstructionConfig, train
from reindrive.reconstruction.views import Views
from reindrive.scene import Clip

CPU, SMALL = torch.device("cpu"), Clip(5, 32, 48)


@pytest.fixture(scope="module")
def takes():
    return record_takes("synthetic:1", TakeSettings(SMALL, 2, 3, 2, 1, "auto", 0), CPU)


@pytest.fixture
def network():
    """With random heads, where a new network's are zero."""
    torch.manual_seed(0)
    network = Reconstructor(Architecture(cells=8, levels=4))
    for weight in network.parameters():
        weight.data += 0.02 * torch.randn_like(weight)
    return network


def test_the_loss_reaches_every_weight_of_both_branches(network, takes):
    measure = ReconstructionLoss(LossConfig(), CPU)
    total = measure.on_recorded(network, takes, [seeded(0), seeded(1)])
    total.backward()
    assert [name for name, weight in network.named_parameters() if not weight.grad.any()] == []
    terms = {name.removeprefix("recorded/"): value for name, value in measure.logged().items()}
    assert total.item() == pytest.approx(
        terms["squared_error"] + 0.05 * terms["perceptual_error"] + 0.01 * terms["depth_error"]
    )


@torch.no_grad()
def test_neither_the_worlds_frame_nor_a_padding_view_changes_the_picture(network, takes):
    views = takes.views[0, :1]
    alone = network(views[:, :1], views[:, :2].viewpoints).rgb
    turn = pose(rotation_about("z", torch.tensor(2.0)), torch.tensor([30.0, -20, 1]))
    present = views.present & torch.tensor([True, False, False])[:, None, None]
    other = replace(views, world_from_camera=turn @ views.world_from_camera, present=present)
    assert (network(other, other[:, :2].viewpoints).rgb - alone).abs().mean() < 1e-3
    assert (network(views, views[:, :2].viewpoints).rgb - alone).abs().mean() > 0.05


@torch.no_grad()
def test_no_pixels_gaussian_shrinks_to_a_point(network, takes):
    views = takes.views[0, :1]
    network.decode[-1].bias[7:10] = -100
    pixel_m = (views.depth_m / views.intrinsics[:, :, None, None, 0]).flatten()
    sizes_px = network.gaussians(views).scales_m[0, : len(pixel_m)] / pixel_m[:, None]
    assert sizes_px.min() > 0.5 and sizes_px.max() < 0.6


def test_a_point_is_placed_on_the_planes_where_their_pillars_pass(network):
    triplane, point = network.triplane, torch.tensor([[[8.0, -5, 20]]])
    placed = triplane._placed(torch.ones(1, 1, 1), point, torch.ones(1, 1, dtype=torch.bool))[0, :, 0]
    pillars = triplane._in_metres(triplane.pillars[placed > 0])
    assert len(pillars) == 3
    for pillar in pillars:
        fixed = pillar.std(0) < 1e-4
        assert fixed.sum() == 2 and ((pillar[0] - point[0, 0]).abs()[fixed] <= triplane.cell_m / 2).all()


def test_a_moving_actor_is_masked_where_it_shows_and_nowhere_if_behind():
    blank = torch.zeros(1, 1, 20, 40)
    views = Views(blank, blank, blank, blank, torch.eye(4)[None, None], torch.tensor([[[10.0, 10, 20, 10]]]))
    box = torch.cartesian_prod(torch.tensor([0.0, 5]), torch.tensor([-1.0, 2]), torch.tensor([5.0, 10]))
    corners = torch.stack([box, -box, box * torch.nan])[None, None]
    expected = torch.zeros(20, 40, dtype=torch.bool)
    expected[7:15, 19:31] = True
    assert torch.equal(_covered(corners, views)[0, 0], expected)


def test_training_lowers_the_error_on_another_street(takes, tmp_path):
    sizes = Architecture(widths=(16, 16, 16), cells=8, levels=4, plane_width=16, layers=1)
    options = {"clip": SMALL, "per_scene": 2, "steps": 30, "batch": 2, "warmup_steps": 0, "learning_rate": 1e-2}
    config = ReconstructionConfig(scenes=("synthetic:2",), architecture=sizes, output=str(tmp_path), **options)
    trained = Reconstructor.load(train(replace(config, loss=LossConfig(perceptual=0)))["reconstruction"])
    measure = ReconstructionLoss(LossConfig(perceptual=0, targets=8), CPU)
    with torch.no_grad():
        after, before = (measure.on_recorded(n, takes, [seeded(2), seeded(3)]) for n in (trained, Reconstructor(sizes)))
    assert after < 0.9 * before
    assert json.loads((tmp_path / "reconstruction/reconstruction.json").read_text())["format_version"] == 1


def test_the_full_size_network_gives_a_gaussian_for_each_pixel_and_voxel():
    config = parse("reconstruction", ReconstructionConfig, ["--config", "freegen-full", "--scenes", "x"])[0]
    with torch.device("meta"):
        depth = torch.empty(1, 6, config.clip.height, config.clip.width)
        views = Views(
            torch.empty(*depth.shape, 3), depth, depth > 0, depth > 0, torch.empty(1, 6, 4, 4), torch.empty(1, 6, 4)
        )
        assert Reconstructor(config.architecture).gaussians(views).means.shape == (1, 6 * 432 * 768 + 192 * 192 * 16, 3)
