"""Weather, time of day and the ring of cameras in the synthetic world."""

import pytest
import torch

from reindrive.config.errors import UserError
from reindrive.logs import expand_sources
from reindrive.logs.assembly import weather_in
from reindrive.logs.synthetic import read_unswept
from reindrive.scene.rig import Rig
from reindrive.scene.storage import load_scene


def test_the_plain_street_is_the_one_that_the_bundled_models_know():
    scene = read_unswept("synthetic:3")
    assert float(sum(actor.world_from_box.double().sum() for actor in scene.actors)) == pytest.approx(
        23635.491, abs=0.01
    )
    assert scene.image("front_left", 7).double().mean((0, 1)).tolist() == pytest.approx(
        [95.034, 96.968, 104.359], abs=0.02
    )


def test_a_ring_adds_to_the_street_and_changes_none_of_it():
    plain, ring = read_unswept("synthetic:3"), read_unswept("synthetic:3+ring")
    assert all(torch.equal(a.world_from_box, b.world_from_box) for a, b in zip(plain.actors, ring.actors, strict=False))
    assert any(actor.world_from_box[0, 0, 3] < -5 for actor in ring.actors)
    assert Rig.of(ring.cameras.values()).neighbours == ((1, 2), (3, 0), (0, 4), (5, 1), (2, 5), (4, 3))


def test_each_weather_looks_as_it_should():
    names = ("clear", "night", "snow", "fog", "rain", "dusk")
    clear, night, snow, fog, rain, dusk = (read_unswept(f"synthetic:3+{n}").image("front", 0).float() for n in names)
    assert night.mean() < 0.35 * clear.mean() < 200 < night.max()  # lamps still shine
    assert snow[-30:].mean() > 1.5 * clear[-30:].mean() > 2 * rain[-30:].mean()
    assert fog[:60].std() < 0.7 * clear[:60].std()
    assert dusk[..., 0].mean() > dusk[..., 2].mean()


@pytest.mark.parametrize(
    "typed", ["+ring+night+rain", "+Rain+NIGHT+ring", "+ring + night + rain+", "+night+ring+rain+rain"]
)
def test_any_spelling_of_a_variant_names_one_scene(typed):
    assert expand_sources(f"synthetic:4-5{typed}") == [f"synthetic:{seed}+ring+night+rain" for seed in (4, 5)]
    assert read_unswept(f"synthetic:4{typed}").caption.endswith("scene. Night. Rain.")


@pytest.mark.parametrize(
    ("typed", "message"), [("+nigth", "Did you mean 'night'"), ("+rain+snow", "both rain and snow")]
)
def test_a_wrong_variant_is_named(typed, message):
    with pytest.raises(UserError, match=message):
        expand_sources(f"synthetic:4{typed}")


def test_a_data_sets_own_words_give_the_weather():
    texts = ("Night, heavy rain, parked truck", "Dawn/Dusk sunny", "Day sunny, waiting for a train")
    assert list(map(weather_in, texts)) == ["Night. Rain.", "Dusk.", ""]


def test_a_stored_scene_keeps_its_areas(street, stored_street):
    assert torch.equal(load_scene(stored_street).map_areas["road"][0], street.map_areas["road"][0])
