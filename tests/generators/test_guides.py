import json
from dataclasses import replace

import pytest
import torch

from reindrive.config.errors import UserError
from reindrive.config.files import find_weights
from reindrive.config.seeds import seeded
from reindrive.generators.base import LatentGrid
from reindrive.generators.difference import save_difference
from reindrive.generators.guides import widen, with_geometry
from reindrive.generators.wan import WanVace, guides_of, load_pipeline, save_pipeline


@pytest.fixture
def guided(condition):
    geometry = torch.randint(256, (*condition.control.shape[:-1], 2), dtype=torch.uint8, generator=seeded(0))
    return replace(condition, geometry=geometry)


@torch.no_grad()
def velocity(generator, condition):
    prepared = generator.prepare(condition)
    return generator.predict(torch.randn(1, *prepared.latent_shape, generator=seeded(1)), torch.tensor([700]), prepared)


def test_widening_leaves_the_output_unchanged_until_the_new_weights_move(nano, condition, guided):
    before = velocity(nano, condition)
    for guides, channels in (("none", 48), ("depth", 64), ("both", 80)):
        widen(nano.network, guides)
        assert nano.prepare(guided).control.shape[1] == nano.network.config.vace_in_channels == channels
        torch.testing.assert_close(velocity(nano, guided), before, atol=2e-5, rtol=0)
    nano.network.vace_patch_embedding.weight.data[:, 64:] = 0.05
    assert (velocity(nano, guided) - before).abs().max() > 0.01


@pytest.mark.parametrize("cell_px", [4, 8])
def test_each_guide_lands_in_its_own_channels_and_cell(cell_px):
    grid, geometry = LatentGrid(cell_px, 4, 1), torch.zeros(1, 9, 2 * cell_px, 3 * cell_px, 2, dtype=torch.uint8)
    geometry[0, 5, cell_px:, :cell_px, 1] = 255
    channels = with_geometry(torch.zeros(1, 0, 4, 2, 3), geometry, grid)[0]
    assert not channels[:, 0].any()
    assert (channels == 1).nonzero().tolist() == [[16 + n, grid.latent_frame(5), 1, 0] for n in range(4)]


def test_a_model_keeps_its_kind_when_saved_and_refuses_the_other(nano, condition, guided, tmp_path):
    with pytest.raises(UserError, match="trained on pseudo-images"):
        nano.prepare(guided)
    widen(nano.network, "none")
    save_pipeline(nano.pipeline, tmp_path / "model")
    assert (guides_of(str(tmp_path / "model")), guides_of(find_weights("nano", "models"))) == ("none", None)
    with pytest.raises(UserError, match="trained on Gaussians"):
        WanVace.load(str(tmp_path), nano.compute).prepare(condition)


def test_a_difference_restores_the_model_and_refuses_another_base(nano, tmp_path):
    widen(nano.network, "both")
    for weight in nano.network.parameters():
        weight.data += 0.02 * torch.rand(weight.shape, generator=seeded(0))
    save_difference(
        nano.network, load_pipeline("nano", torch.float32, torch.float32).transformer, "nano", tmp_path / "d"
    )
    restored = WanVace.load(str(tmp_path / "d"), nano.compute)
    assert restored.guides == "both"
    torch.testing.assert_close(restored.network.state_dict(), nano.network.state_dict(), atol=1e-4, rtol=0)
    manifest = tmp_path / "d/difference.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"base_digest": "other"}))
    with pytest.raises(UserError, match="holds other weights"):
        WanVace.load(str(tmp_path / "d"), nano.compute)
