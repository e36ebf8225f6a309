import json

import pytest
import torch
from datasets import load_from_disk

from reindrive.config.seeds import seeded
from reindrive.data_builders.damage import KINDS, damaged
from reindrive.data_builders.preference_pairs import read_pairs
from reindrive.media import fit_image, from_pil, read_image, to_pil, write_video
from reindrive.perception.detectors import DetectorConfig
from reindrive.reward.judge import Judge

TINY = "{backbone: test_vit, pretrained: false, crop_px: 32, layers: [1]}"


@pytest.fixture(scope="module")
def car(data):
    return fit_image(read_image(data / "dashcam/stills/test1.jpg")[390:520, 1040:1280], 48, 96)


@pytest.fixture
def detected(monkeypatch):
    """The images searched by a detector that finds one vehicle in each. It stops the command at a white one."""
    seen = []

    def detect(frames):
        if frames.min() == 255 and "stopped" not in seen:
            seen.append("stopped")
            raise KeyboardInterrupt
        seen.extend(["searched"] * len(frames))
        return [torch.tensor([[8.0, 4, 80, 44]])] * len(frames)

    monkeypatch.setattr(DetectorConfig, "load_detector", lambda _: detect)
    return seen


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_damage_grows_with_its_strength_and_fits_the_smallest_crop(car, kind):
    def error(strength):
        return sum((damaged(car, strength, seeded(n), [kind]) / 1 - car).abs().mean() for n in range(3))

    assert 0 < error(0.3) < error(0.9)
    assert damaged(car[:6, :24], 1, seeded(0), [kind]).shape == (6, 24, 3)


def test_footage_gives_triplets_and_a_stopped_command_does_not_search_again(cli, car, detected, tmp_path):
    write_video(tmp_path / "a.mp4", torch.stack([car] * 3), 10)
    to_pil(torch.full_like(car, 255)).save("white.png")
    command = ("triplets", "--config", "footage", "--footage", "a.mp4", "--held_out", "white.png", "--variants", 4)
    cli(*command, code=130)
    assert json.loads(cli(*command, "--output", "runs/footage/triplets", "--json").out)["counts"] == {
        "train": 6,
        "validation": 2,
    }
    assert detected == ["searched"] * 3 + ["stopped", "searched"]
    assert [path.name for path in (tmp_path / "runs/footage").iterdir()] == ["triplets"]
    assert set(load_from_disk("runs/footage/triplets")["validation"]["scene"]) == {"1:white.png"}


def test_a_judge_learns_a_users_pairs_and_embeds_each_crop_once(cli, car, tmp_path, monkeypatch):
    """This user prefers the blurred crop, which no built-in label does."""
    (tmp_path / "my crops").mkdir()
    lines = ["Worse,Better"]
    for number in range(12):
        crop = car[:, 4 * number :][:, :48]
        to_pil(crop).save(f"my crops/{number}.png")
        to_pil(fit_image(fit_image(crop, 6, 6), 48, 48)).save(f"my crops/{number} soft.png")
        lines.append(f"{number}.png,{number} soft.png")
    (tmp_path / "my crops/pairs.csv").write_text("\n".join(lines))
    cli("triplets", "--pairs", "my crops/pairs.csv")
    command = "judge --triplets runs/triplets --harden false --steps 30 --batch 8 --json --output"
    first = json.loads(cli(*command.split(), "first").out)
    assert first["by_pair"] == {"best>worst": 1}
    embed = Judge.embed
    monkeypatch.setattr(Judge, "embed", lambda judge, crops: pytest.fail() if crops.any() else embed(judge, crops))
    assert json.loads(cli(*command.split(), "second").out)["temperature"] == first["temperature"]


def test_pairs_of_videos_give_their_vehicles_and_mix_with_other_triplets(cli, car, detected, tmp_path):
    for name, image in {"a": car, "b": car // 2, "c": car, "d": car // 3}.items():
        write_video(tmp_path / f"{name}.mp4", torch.stack([image] * 2), 10)
    (tmp_path / "pairs.csv").write_text("better,worse\na.mp4,b.mp4\nc.mp4,d.mp4\n")
    cli("triplets", "--pairs", "pairs.csv", "--output", "pairs")
    rows = load_from_disk("pairs")["train"]
    assert len(rows) == 2 and from_pil(rows[0]["best"]).sum() > 1.5 * from_pil(rows[0]["worst"]).sum()
    cli("triplets", "--footage", "a.mp4", "b.mp4", "--output", "footage")
    result = json.loads(
        cli("judge", "--triplets", "pairs", "footage", "--steps", 2, "--architecture", TINY, "--json").out
    )
    assert set(result["by_pair"]) == {"best>worst", "best>middle", "middle>worst"}


def test_pairs_that_are_linked_by_any_file_are_of_one_scene(car, tmp_path):
    for name in "abcdefgh":
        to_pil(car).save(tmp_path / f"{name}.png")
    rows = [
        "a.png,b.png",
        "c.png,d.png",
        f"b.png,../{tmp_path.name}/c.png",
        "e.png,f.png",
        "g.png,h.png",
        "h.png,g.png,2",
    ]
    (tmp_path / "pairs.csv").write_text("\n".join(["better,worse,scene", *rows]))
    scenes = [pair.scene for pair in read_pairs(tmp_path / "pairs.csv", DetectorConfig())]
    assert scenes == ["pair 1"] * 3 + ["pair 4", "2", "2"]


def test_of_one_video_the_end_is_held_out(cli, car, detected, tmp_path):
    write_video(tmp_path / "a.mp4", torch.stack([car] * 10), 10)
    command = ("triplets", "--footage", "a.mp4", "--variants", 1, "--validation_share")
    assert "a share from 0 to 1" in cli(*command, 30, code=2).err
    cli(*command, 0.3)
    assert list(load_from_disk("runs/triplets")["validation"]["frame"]) == [7, 8, 9]


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("good,bad\na,b", "lacks better"),
        ("better,worse", "no rows"),
        ("better,worse\na.png,a.png", "pairs.csv:2"),
        ("better,worse\na,b", "not exist"),
    ],
)
def test_a_wrong_pairs_file_is_named_with_its_line(cli, tmp_path, rows, words):
    (tmp_path / "pairs.csv").write_text(rows)
    assert words in cli("triplets", "--pairs", "pairs.csv", code=2).err
    assert "exactly one" in cli("triplets", code=2).err
