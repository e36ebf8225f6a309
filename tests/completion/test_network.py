import pytest
import torch

from reindrive.completion.clouds import chamfer, farthest_points, nearest, spread_over
from reindrive.completion.network import AdaPoinTr, Architecture
from reindrive.completion.train import CompletionConfig
from reindrive.config.command import parse
from reindrive.config.errors import UserError
from reindrive.config.seeds import seeded


def cloud(*shape):
    return torch.randn(*shape, 3, generator=seeded(*shape))


def test_chamfer_distance_is_the_mean_of_both_directions():
    one, other = torch.tensor([[[0.0, 0, 0]]]), torch.tensor([[[3.0, 4, 0], [0, 0, 1]]])
    assert chamfer(one, other).item() == pytest.approx((1 + (5 + 1) / 2) / 2)


def test_the_tree_finds_the_neighbours_that_all_pairs_do():
    points, among = cloud(2, 50), cloud(2, 70)
    assert torch.equal(nearest(points, among, 1)[..., 0], torch.cdist(points, among).argmin(2))


def test_each_sample_is_the_farthest_from_those_before():
    line = torch.tensor([0.0, 1, 10, 4, 8])[None, :, None].expand(-1, -1, 3)
    assert farthest_points(line, 5).tolist() == [[0, 2, 3, 4, 1]]


def test_points_spread_over_triangles_by_area():
    small = torch.tensor([[0.0, 0, 0], [1, 0, 0], [0, 1, 0]])
    points, which = spread_over(torch.stack([small, 2 * small]), 1000)
    assert which.bincount().tolist() == [200, 800]
    assert points[which == 1].mean(0).tolist() == pytest.approx([2 / 3, 2 / 3, 0], abs=0.02)
    assert points[which == 0].sum(1).max() <= 1


def test_denoising_queries_do_not_change_the_result():
    network, observed = AdaPoinTr(Architecture(sampled_queries=32)), cloud(1, 384)
    torch.testing.assert_close(network(observed, cloud(1, 16))[1][:, :128], network(observed)[1])


def test_the_papers_network_gives_8192_points_and_trains_every_weight():
    sizes = parse("completion", CompletionConfig, ["--config", "paper"])[0].architecture
    assert (sizes.input_points, sizes.queries * sizes.patch_points, sizes.width) == (2048, 8192, 384)
    network = AdaPoinTr(sizes)
    network.loss(cloud(1, 2048), cloud(1, 8192), cloud(1, 64)).backward()
    assert [name for name, weight in network.named_parameters() if weight.grad is None or not weight.grad.any()] == []


@pytest.mark.parametrize("sizes", [{"heads": 5}, {"centres": (512, 64)}, {"centres": (64, 4)}, {"queries": 0}])
def test_sizes_that_do_not_fit_together_are_named(sizes):
    with pytest.raises(UserError, match=next(iter(sizes))):
        Architecture(**sizes)
