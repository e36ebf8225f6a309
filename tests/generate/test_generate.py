import json
import shutil
import weakref
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from reindrive.config.command import parse
from reindrive.config.compute import Compute
from reindrive.config.files import write_text
from reindrive.data_builders.cases import CASES_PER_JOB, CaseConfig, build_cases, plan_cases, stream_cases
from reindrive.generate.model import ChosenModel, ClipChanges, ModelConfig
from reindrive.generate.records import write_coco
from reindrive.generate.sampling import Sampler, window_starts
from reindrive.generators.origin import Origin
from reindrive.generators.wan import WanVace, find_model
from reindrive.media import read_video, to_pil, write_video
from reindrive.reward.judge import Judge
from reindrive.reward.pairwise import PairwiseReward, RewardConfig
from reindrive.scene import Clip
from reindrive.scene.storage import save_scene
from reindrive.sft.train import SftConfig
from reindrive.training.settings import record_settings

TWO = ("name: a, edits: [spin: {actor: 0, degrees: 90}]", "name: b")


@pytest.fixture
def write_set(tmp_path, stored_street):
    def write(*scenarios):
        lines = [f"- {{{'' if 'condition' in text else f'scene: {stored_street}, '}{text}}}\n" for text in scenarios]
        (tmp_path / "set.yaml").write_text("scenarios:\n" + "".join(lines))
        return str(tmp_path / "set.yaml")

    return write


@pytest.fixture
def run(cli):
    def generate(*options, code=0):
        small = "--scenarios set.yaml --output out --solver_steps 1 --clip.frames 5 --workers 0 --json"
        captured = cli("generate", *small.split(), *options, code=code)
        return captured.err if code else json.loads(captured.out)

    return generate


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def test_a_second_run_keeps_what_is_finished_and_redoes_what_changed(run, write_set, tmp_path, monkeypatch):
    write_set(*TWO)
    assert run()["generated"] == 2
    before = contents(tmp_path / "out")
    with monkeypatch.context() as patch:
        patch.delattr(WanVace, "load")
        assert run()["kept"] == 2
    (tmp_path / "out/b.mp4").write_bytes(b"cut short")
    assert run()["generated"] == 1
    assert contents(tmp_path / "out") == before
    write_set(TWO[0].replace("90", "-90"))
    assert run()["generated"] == 1
    assert (tmp_path / "out/a.mp4").read_bytes() != before[tmp_path / "out/a.mp4"]
    assert [video["name"] for video in json.loads((tmp_path / "out/coco.json").read_text())["videos"]] == ["a"]


def test_videos_of_other_settings_are_neither_kept_nor_lost_unasked(run, write_set, cli, tmp_path):
    write_set(*TWO)
    run()
    before = contents(tmp_path / "out")
    assert "seed: 0 -> 1" in run("--seed", 1, code=2)
    assert "holds generated videos" in cli("preview", "--scenarios", "set.yaml", "--output", "out", code=2).err
    assert contents(tmp_path / "out") == before
    write_set(TWO[0])
    assert run("--seed", 1, "--overwrite", "true")["generated"] == 1
    assert not list((tmp_path / "out").rglob("b*"))


@pytest.mark.parametrize("file", ["b.mp4", "coco.json", "labels.json", "images/b/mine.png"])
def test_files_that_generate_did_not_write_are_never_replaced(run, write_set, tmp_path, file):
    write_set(*TWO)
    (tmp_path / "out" / file).parent.mkdir(parents=True)
    (tmp_path / "out" / file).write_text("mine")
    assert "generate did not write it" in run("--overwrite", "true", code=2)
    assert list(contents(tmp_path / "out").values()) == [b"mine"]


def test_a_changed_scene_is_noticed_by_its_content(write_set, street, tmp_path):
    save_scene(replace(street, actors=street.actors[:-1]), tmp_path / "other")
    config = CaseConfig(scenarios=write_set("name: a"))
    assert plan_cases(config)[0].fingerprint != plan_cases(replace(config, scenes=(tmp_path / "other",)))[0].fingerprint


def test_bad_scenarios_are_named_before_a_model_loads(run, write_set, tmp_path, monkeypatch):
    monkeypatch.delattr(WanVace, "load")
    write_set("name: a, camera: all", "name: a.front_left", "name: c, edits: [brake: {actor: led}]")
    message = run(code=2)
    assert "set.yaml:4, scenario 'c': unknown actor 'led'. Did you mean 'lead'?" in message
    assert "'a.front_left' also names a video of" in message and not (tmp_path / "out").exists()


def test_every_camera_shows_the_same_edit_under_the_same_track_ids(run, write_set, tmp_path):
    write_set("name: a, camera: [front, Front_Left, front_right], edits: [spin: {actor: nearest, degrees: 90}]")
    assert run()["videos"] == ["out/a.mp4", "out/a.front_left.mp4", "out/a.front_right.mp4"]
    views = [json.loads(path.read_text())["frames"][4] for path in (tmp_path / "out/labels").iterdir()]
    spun = [entry["world_from_box"] for view in views for entry in view["objects"] if entry["track_id"] == "0"]
    assert len(spun) == 2 and spun[0] == spun[1] and abs(spun[0][0][0]) < 0.1
    assert len({str(view["world_from_camera"]) for view in views}) == 3
    boxes = json.loads((tmp_path / "out/coco.json").read_text())["annotations"]
    assert len({(box["actor_id"], box["track_id"]) for box in boxes}) == len({box["actor_id"] for box in boxes})


@pytest.mark.parametrize(("frames", "starts"), [(9, [0]), (17, [0, 8]), (21, [0, 8, 12])])
def test_windows_overlap_and_end_with_the_video(frames, starts):
    assert window_starts(frames, 9) == starts


def test_a_long_video_begins_as_the_short_one_and_continues_from_its_own_frames(nano, condition, monkeypatch):
    references, prepare = [], nano.prepare
    monkeypatch.setattr(nano, "prepare", lambda part: references.append(part.reference[0].clone()) or prepare(part))
    video, _ = Sampler(nano, 5, 1)(condition, 0)
    assert torch.equal(video[:5], Sampler(nano, 5, 1)(condition.window(0, 5, condition.reference), 0)[0])
    assert torch.equal(references[0], condition.reference[0]) and torch.equal(references[1], video[4])
    seen = condition.control[0].amax(-1) > 0
    assert (video.float() - condition.control[0])[5:][seen[5:]].abs().mean() < 25


def test_a_chained_video_has_labels_for_every_frame(run, write_set, tmp_path):
    write_set(TWO[0])
    run("--frames", 13, "--best_of", 2)
    record = json.loads((tmp_path / "out/labels/a.json").read_text())
    assert len(read_video(tmp_path / "out/a.mp4")) == len(record["frames"]) == 13
    assert [(window["first_frame"], len(window["preferences"])) for window in record["windows"]] == [
        (first, 2) for first in (0, 4, 8)
    ]


def test_best_of_keeps_the_sample_that_the_judge_prefers(nano, condition, monkeypatch):
    decode, clean = nano.decode, []

    def all_blurred_but_one(latents):
        clean.append(decode(latents[2:3])[0])
        blurred = torch.nn.functional.avg_pool2d(clean[0].permute(0, 3, 1, 2).float(), 5, 1, 2)
        return torch.stack([clean[0] if n == 2 else blurred.permute(0, 2, 3, 1).byte() for n in range(4)])

    monkeypatch.setattr(nano, "decode", all_blurred_but_one)
    reward = PairwiseReward(Judge.load("nano"), RewardConfig(), Compute(device="cpu"))
    video, (window,) = Sampler(nano, 9, 2, best_of=4, reward=reward)(condition, 0)
    assert window.chosen == 2 and torch.equal(video, clean[0])


def test_a_condition_video_and_a_reference_stand_in_for_a_scene(run, write_set, cli, condition, tmp_path):
    write_video(tmp_path / "mine.mp4", condition.control[0], 20, lossless=True)
    to_pil(condition.reference[0]).save(tmp_path / "first.png")
    (case,) = build_cases(CaseConfig(scenarios=write_set("name: mine, condition: mine.mp4, reference: first.png")))
    assert torch.equal(case.condition.control, condition.control) and case.fps == pytest.approx(20)
    assert torch.equal(case.condition.reference, condition.reference)
    assert read_video(tmp_path / run()["videos"][0]).shape == (5, 64, 112, 3)
    assert "name a detector" in run("--best_of", 2, code=2)
    assert "has 0 to 8" in run("--frames", 13, code=2)
    assert "would replace" in cli("preview", "--scenarios", "set.yaml", "--output", ".", code=2).err


def test_streaming_holds_only_a_few_cases(write_set):
    config = CaseConfig(scenarios=write_set("name: a, samples: 14"), workers=0)
    alive, counts = weakref.WeakSet(), []
    for _, case in stream_cases(config, plan_cases(config)):
        alive.add(case)
        counts.append(len(alive))
    assert len(counts) == 14 and max(counts) <= CASES_PER_JOB


def test_the_shipped_set_finds_a_place_in_a_real_drive(kitti, monkeypatch, data):
    monkeypatch.setattr("reindrive.data_builders.cases.open_scene", lambda _: kitti)
    plans = plan_cases(CaseConfig(scenarios="ood", scenes=(str(data / "kitti"),), workers=0))
    assert len(plans) == 20 and len({plan.scenario.start for plan in plans}) > 1


def test_a_scene_that_does_not_suit_is_passed_over_but_a_typo_is_not(cli, write_set, stored_street):
    command = ("preview", "--scenarios", "set.yaml", "--scenes", stored_street, "--output", "out", "--json")
    write_set("name: a, start: auto, edits: [cut_in: {actor: cyclist}]", "name: b, start: auto")
    captured = cli(*command)
    assert json.loads(captured.out)["videos"] == ["out/b.mp4"] and "Passing over set.yaml:2" in captured.err
    write_set("name: a, start: auto, edits: [cut_in: {actor: cyclst}]", "name: b")
    assert "Did you mean 'cyclist'" in cli(*command, code=2).err


@pytest.mark.parametrize("order", [1, -1])
def test_a_category_has_one_number_in_every_coco_file(tmp_path, order):
    seen = {"track_id": "0", "box_2d": [0, 0, 4, 4], "visible_share": 1}
    objects = [seen | {"category": name} for name in ("sign", "cone", "bollard")[::order]]
    record = {"name": "a", "video": "a.mp4", "scenario": {"name": "a"}, "camera": {"width": 8, "height": 8}}
    write_coco(tmp_path / "coco.json", lambda: [record | {"frames": [{"image": "0.jpg", "objects": objects}]}])
    boxes = json.loads((tmp_path / "coco.json").read_text())["annotations"]
    assert {box["actor_category"]: box["category_id"] for box in boxes} == {"sign": 11, "cone": 12, "bollard": 13}


@pytest.mark.parametrize(
    ("options", "message"),
    [("--best_of 2 --units weights/absent.pt", "absent.pt"), ("--model part", "cannot read model")],
)
def test_a_wrong_detector_or_model_is_refused_before_a_scene_is_opened(run, write_set, monkeypatch, options, message):
    write_text(Path("part/model_index.json"), "{}")
    monkeypatch.delattr("reindrive.data_builders.cases.open_scene")
    write_set(*TWO)
    assert message in run(*options.split(), code=2)


@pytest.mark.parametrize(("rows", "judge"), [(64, "nano"), (480, "footage")])
def test_the_default_judge_suits_the_size_of_the_videos(rows, judge):
    assert ChosenModel.of(ModelConfig(clip=ClipChanges(height=rows))).judge == judge


@pytest.mark.parametrize("trained", ["--adapter=run/adapter", "--model=run"])
def test_each_side_that_is_not_given_is_as_it_was_trained(tmp_path, monkeypatch, trained):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(find_model("nano"), "run/model")
    record_settings(Path("run"), SftConfig(scenes=("x",), clip=Clip(49, 480, 832)), {})
    Origin.of("nano", Clip(49, 480, 832)).save(Path("run/adapter"))
    save_file({"lora": torch.zeros(1)}, "run/adapter/pytorch_lora_weights.safetensors")
    chosen = ChosenModel.of(parse("generate", ModelConfig, [trained, "--clip.frames=9"])[0])
    assert chosen.clip == Clip(9, 480, 832)
