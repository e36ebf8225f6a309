import pytest
import torch
from torch.testing import assert_close

from reindrive.config.seeds import seeded
from reindrive.diffusion import NoiseLevel
from reindrive.generators.base import LatentGrid
from reindrive.render import units as windows
from reindrive.render.units import Units
from reindrive.reward.compose import standardised
from reindrive.reward.pairwise import Verdict
from reindrive.rl.config import NftConfig, RlConfig
from reindrive.rl.credit import credit
from reindrive.rl.losses import trained_sigmas
from reindrive.rl.nft import nft_loss, optimality

GRID, CELLS = LatentGrid(cell_px=4, frames_per_cell=4, reference_frames=1), torch.Size((4, 2, 4))


@pytest.mark.parametrize("beta", [0.1, 1.0, 3.0])
def test_when_old_is_current_the_gradient_is_2r_minus_1_times_flow_matchings(beta):
    clean, noise, velocity = torch.randn(3, 4, 2, 5, dtype=torch.float64, generator=seeded(0))
    r = torch.rand(4, 1, 5, dtype=torch.float64, generator=seeded(1))
    level = NoiseLevel.flow(torch.tensor([0.2, 0.5, 0.8, 1.0], dtype=torch.float64), like=clean)
    trained = velocity.clone().requires_grad_()
    nft_loss(trained, velocity, clean, level.noised(clean, noise), level, r, beta).sum().backward()
    miss = velocity - (noise - clean)
    weight = 5 * level.sigma / miss.abs().mean((1, 2), keepdim=True)
    assert_close(trained.grad, (2 * r - 1) * weight * 2 * miss / miss[0].numel())


def test_the_loss_when_old_differs_is_the_formula_worked_by_hand():
    one = torch.ones(1, 1)
    level = NoiseLevel.flow(torch.tensor([0.5]), like=one)
    # With clean 0 and noisy 1: positive = 0.5 misses by 0.75, negative = -0.5 by 1.25; each error is its miss.
    loss = nft_loss(one, 0 * one, 0 * one, one, level, r=0.8 * one, beta=0.5)
    assert_close(loss, torch.tensor([5 / 0.5 * (0.8 * 0.75 + 0.2 * 1.25)]))


def test_rewards_are_centred_scaled_and_clipped():
    assert_close(optimality(standardised(torch.tensor([0.0, 0.0, 0.2, 0.2]))), torch.tensor([0.4, 0.4, 0.6, 0.6]))
    assert optimality(torch.tensor([-9.0, 9])).tolist() == [0, 1]
    assert optimality(standardised(torch.full((7,), 0.1))).tolist() == [0.5] * 7


@pytest.fixture
def verdict(monkeypatch):
    """Two units in frames that share a latent frame and overlap in one cell, and one in frame 0."""
    monkeypatch.setattr(windows, "CONTEXT", 0)
    boxes = torch.tensor([[0.0, 0, 8, 4], [6, 0, 12, 4], [12, 4, 16, 8]])
    return Verdict(Units(torch.tensor([1, 4, 0]), boxes, torch.zeros(3)), torch.tensor([[1.0, 0], [0, 1], [0, 0]]))


def test_a_cell_gets_the_advantage_of_the_units_covering_it_by_area(verdict):
    earned = credit(verdict, GRID, CELLS, "unit")
    expected = torch.zeros(CELLS)
    expected[2, 0] = torch.tensor([1, (1 - 0.5) / 1.5, -1, 0])
    assert_close(earned.advantage, torch.stack([expected, -expected])[:, None])
    assert (~earned.background).nonzero().tolist() == [[1, 1, 3], [2, 0, 0], [2, 0, 1], [2, 0, 2]]


def test_the_papers_credit_is_one_centred_area_weighted_number_per_video(verdict):
    assert credit(verdict, GRID, CELLS, "video").advantage.flatten(1).unique(dim=1).tolist() == [[1], [-1]]


@pytest.mark.parametrize("by", ["unit", "video"])
def test_a_group_with_no_decisive_pair_or_no_unit_is_tied(verdict, by):
    assert not credit(verdict, GRID, CELLS, by).tied
    assert credit(Verdict(verdict.units, torch.zeros(3, 2)), GRID, CELLS, by).tied
    assert credit(Verdict(verdict.units[:0], torch.zeros(0, 2)), GRID, CELLS, by).tied


def test_groups_take_turns_through_the_solvers_noise_levels_but_for_the_last_tenth():
    solver = torch.arange(10.0, 0, -1)
    turns = torch.cat([trained_sigmas(solver, number, RlConfig(solver_steps=10)) for number in range(9)])
    nine = trained_sigmas(solver, 3, RlConfig(solver_steps=10, nft=NftConfig(timesteps=9)))
    assert sorted(turns.tolist()) == sorted(nine.tolist()) == list(range(2, 11))
    assert {float(trained_sigmas(solver[:4], number, RlConfig())) for number in range(4)} == {10, 9, 8, 7}
