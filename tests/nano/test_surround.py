"""Retraining the bundled surround-view models, and the study that measures them."""

import random
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torchmetrics.detection import MeanAveragePrecision

from reindrive.config.compute import Compute
from reindrive.config.seeds import seeded
from reindrive.generators.surround import vocabulary
from reindrive.generators.surround.model import Surround
from reindrive.logs.synthetic.variants import Variant
from reindrive.nano.surround import captions, study, takes, train
from reindrive.nano.surround.probes import Boxes, average_precision
from reindrive.scene import Clip


@pytest.fixture
def tiny(monkeypatch):
    """One step of each stage on one example, and one solver step."""
    whole = train.sft_recipe

    def recipe(*arguments):
        own = whole(*arguments)
        surround = replace(own.surround, solver_steps=1, guidance=1)
        return replace(own, steps=1, batch=1, optimizer="adam", clip=Clip(5, 16, 32), surround=surround)

    for module in (train, study):
        monkeypatch.setattr(module, "sft_recipe", recipe)
    for module, name in ((train, "VAE"), (train, "UNET"), (study, "PROBE")):
        monkeypatch.setattr(module, name, replace(getattr(module, name), steps=1, batch=1))
    monkeypatch.setattr(takes, "CLIP", Clip(5, 16, 32))
    monkeypatch.setattr(takes, "STILL", Clip(1, 16, 32))


def test_a_caption_names_its_own_weather_and_no_other_in_whole_tokens():
    tokenizer, rng = vocabulary.tokenizer(), random.Random(0)
    words = {
        kind: {phrase.split()[-1] for phrase in own} - {"weather", "road"} for kind, own in vocabulary.PHRASES.items()
    }
    for _ in range(50):
        tokens = {t.removesuffix("</w>") for t in tokenizer.tokenize(captions.caption(Variant(time="night"), rng))}
        assert {kind for kind in words if words[kind] & tokens} - {"clear"} == {"night"}


def test_average_precision_is_cocos():
    generator = seeded("boxes")
    corners = 100 * torch.rand(40, 5, 2, generator=generator) + 200 * torch.arange(5)[:, None]
    truth = Boxes(torch.cat([corners, corners + 20], 2), torch.zeros(40, 5).long(), torch.ones(40, 5))
    edges = truth.edges.repeat(1, 2, 1) + 3 * torch.randn(40, 10, 4, generator=generator)
    found = Boxes(edges, torch.zeros(40, 10).long(), torch.rand(40, 10, generator=generator))
    rows = [
        [{"boxes": e, "labels": k, "scores": s} for e, k, s in zip(*vars(b).values(), strict=True)]
        for b in (found, truth)
    ]
    expected = 100 * float(MeanAveragePrecision(iou_thresholds=[0.5])(*rows)["map_50"])
    assert 30 < average_precision(found, truth, "vehicle") == pytest.approx(expected, abs=1)
    assert average_precision(found, truth, "bus") is None


def test_retraining_makes_models_that_load(tiny, tmp_path):
    result = train.train(train.SurroundNanoConfig(output=str(tmp_path / "run"), scale=1e-4))
    models = [Surround.load(Path(result[name]), Compute(device="cpu")) for name in ("frozendrive", "panacea")]
    assert [(model.card.stage, model.card.backbone) for model in models] == [
        (stage, result["nano-sd"]) for stage in ("image", "video")
    ]


def test_the_study_sets_each_arm_beside_its_control(tiny, tmp_path, capsys):
    config = study.StudyConfig(output=str(tmp_path), scale=1e-3, parts=("truth", "frozendrive", "night-detector"))
    rows = study.study(config)
    assert (
        rows["truth"]["feature_distance"] == pytest.approx(0, abs=1e-6) and rows["frozendrive"]["feature_distance"] > 0
    )
    study.show(rows)
    printed = capsys.readouterr().out
    assert "| flicker | frozendrive | frozendrive-separate-frames |" in printed
    assert "| detector-generated-night |" in printed


def test_the_ablations_have_equal_steps_and_never_train_on_what_is_measured(tmp_path, monkeypatch):
    lab = study.Lab(study.StudyConfig(output=str(tmp_path)))
    monkeypatch.setattr(lab, "trained", lambda arm: arm)
    recipes = {arm: lab.recipe(arm) for arm in study.ARMS}
    steps = {arm: recipe.steps for arm, recipe in recipes.items()}
    assert len({count for arm, count in steps.items() if arm.startswith("frozendrive")}) == 1
    assert (
        steps["panacea-image"] == steps["panacea-image-separate-views"] == steps["panacea-one-stage"] - steps["panacea"]
    )
    assert {recipe.scenes for recipe in recipes.values()} == {("synthetic:12000-12799+ring",)}
