"""`reindrive generate` and `preview` with the bundled surround-view models."""

import json
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from reindrive.config.compute import Compute
from reindrive.config.files import WEIGHTS
from reindrive.data_builders.surround_cases import Staging, open_for_layout
from reindrive.generate.surround_sampling import Request, SurroundSampler
from reindrive.generators.surround.model import Surround
from reindrive.logs import open_outline
from reindrive.logs.synthetic import true_video
from reindrive.media import read_image, read_video
from reindrive.render.layout import Layout
from reindrive.scene import Clip
from reindrive.scene.edits import Shift, apply_edits
from reindrive.scene.scene import PROMPT

QUICK = ["--solver_steps", 1, "--guidance", 1, "--clip.height", 32, "--clip.width", 48, "--workers", 0]


@pytest.fixture(scope="module")
def ring():
    return open_for_layout("synthetic:100+ring")


def staged(scene, frames=1, cameras=("front",)):
    return Staging.of(scene, Clip(frames), 10, cameras)


def drawn(name, stagings, prompts, first=None, **options):
    sampler = SurroundSampler(Surround.load(WEIGHTS / "models" / name, Compute(device="cpu")), 5, 2.0, **options)
    layout = Layout.stacked([staging.layout for staging in stagings])
    return sampler(Request(layout, stagings[0].rig, prompts, [(0,)] * len(prompts), first)).float()


def scenarios(text):
    Path("set.yaml").write_text(f"scenarios:\n  - {text}\n")
    return ["--scenarios", "set.yaml"]


def test_the_shipped_weights_are_within_ten_megabytes():
    files = [
        file for name in ("nano-sd", "panacea", "frozendrive") for file in (WEIGHTS / "models" / name).rglob("*.*")
    ]
    assert 5e6 < sum(file.stat().st_size for file in files) <= 10e6


def test_the_prompt_sets_a_weather_that_the_controlnet_never_saw(ring):
    day, night, snow = drawn("frozendrive", [staged(ring)] * 3, [PROMPT, "At night", "Snowy weather. Heavy snow."])[
        :, 0, 0
    ]
    assert night.mean() < 0.6 * day.mean()
    assert snow[-20:].mean() > 1.3 * day[-20:].mean()


@pytest.mark.parametrize("name", ["frozendrive", "panacea"])
def test_moving_a_box_changes_the_picture_at_its_old_and_new_place(ring, name):
    before = staged(ring)
    after = staged(apply_edits(ring, before.shots[0], [Shift(actor="nearest", forward_m=3, left_m=3)]))
    change = drawn(name, [before, after], [PROMPT] * 2).diff(dim=0).abs().mean(-1)[0, 0, 0]
    moved = (before.layout.planes != after.layout.planes)[0, 0, :10].any(0)
    assert change[moved].mean() > 3 * change[~moved].mean()


@pytest.mark.parametrize("name", ["frozendrive", "panacea"])
def test_attention_across_frames_steadies_the_video(ring, name):
    linked, apart = (drawn(name, [staged(ring, 5)], [PROMPT], across_frames=on) for on in (True, False))
    assert linked.diff(dim=1).abs().mean() < 0.9 * apart.diff(dim=1).abs().mean()


def test_a_night_clip_is_night_from_its_first_frame(ring):
    brightness = drawn("panacea", [staged(ring, 5)], [f"{PROMPT}. Night."])[0].mean((1, 2, 3, 4))
    assert brightness[0] < 1.3 * brightness[1:].mean()


def test_a_recorded_first_frame_is_continued_through_several_windows(ring):
    staging = staged(ring, 9)
    truth = true_video(ring, staging.shots[0]).float()
    own, continued = (drawn("panacea", [staging], [PROMPT], first)[0, :, 0] for first in (None, staging.recorded(1)))
    assert len(continued) == 9
    ratios = (continued - truth).abs().mean((1, 2, 3)) / (own - truth).abs().mean((1, 2, 3))
    assert ratios[0] < 0.6 and (ratios < 1).all()


@pytest.mark.parametrize("name", ["frozendrive", "panacea"])
def test_the_recipe_writes_every_camera_with_tables_that_read_back_as_the_scene(cli, ring, name):
    given = scenarios("{name: dark, scene: 'synthetic:100+ring+night', start: 10}")
    result = json.loads(cli("generate", "--config", name, *given, *QUICK, "--output", "out", "--json").out)
    assert [read_video(Path(video)).shape for video in result["videos"]] == [(5, 32, 48, 3)] * 6
    back = open_outline(f"{result['nuscenes']}/dark")
    assert (back.frames, back.description, "references" in back.missing) == (5, "Night.", False)
    origin, known = ring.world_from_ego[10, :3, 3], torch.stack([a.world_from_box[10] for a in ring.actors])
    known[:, :3, 3] -= origin
    assert len(back.actors) > 0.8 * len(ring.actors)
    for actor in (actor for actor in back.actors if actor.present[0]):
        error, match = (known - actor.world_from_box[0]).abs().amax((1, 2)).min(0)
        assert error < 1e-3
        assert_close(actor.size_m, ring.actors[match].size_m)
    for camera, own in ring.cameras.items():
        theirs, placed = back.cameras[f"CAM_{camera.upper()}"], ring.world_from_camera(camera, 14)
        placed[:3, 3] -= origin
        assert_close(back.world_from_camera(f"CAM_{camera.upper()}", 4), placed, atol=1e-3, rtol=0)
        assert [theirs.fx, theirs.cx, theirs.cy] == pytest.approx(
            [getattr(own.fitted(32, 48), n) for n in ("fx", "cx", "cy")]
        )
    assert torch.equal(back.image("CAM_BACK", 2), read_image(Path("out/images/dark.back/000002.jpg")))


def test_a_scenario_is_kept_or_drawn_again_as_a_whole(cli):
    given = scenarios("{name: a, scene: 'synthetic:100+ring', cameras: [front, front_left]}")

    def run(*more, code=0):
        options = [*given, *QUICK, "--frames", 1, "--output", "out", "--json", *more]
        return cli("generate", "--model", "frozendrive", *options, code=code)

    assert [json.loads(run().out)["generated"] for _ in range(2)] == [2, 0]
    first = Path("out/a.mp4").read_bytes()
    Path("out/a.front_left.mp4").unlink()
    assert json.loads(run().out)["generated"] == 2
    assert Path("out/a.mp4").read_bytes() == first
    assert "prompt: None -> Snow." in run("--prompt", "Snow.", code=2).err
    assert Path("out/a.mp4").read_bytes() == first
    assert json.loads(run("--prompt", "Snow.", "--overwrite", "true").out)["generated"] == 2
    assert json.loads(Path("out/labels/a.json").read_text())["scenario"]["prompt"] == "Snow."
    assert "guidance: 1.0 -> 3.0" in run("--guidance", 3, code=2).err


def test_a_recorded_start_is_refused_where_the_edits_or_the_weather_contradict_it(cli):
    changes = {
        "spun": "edits: [spin: {actor: nearest, degrees: 90}]",
        "later": "edits: [remove: {actor: nearest, start_s: 0.2}], prompt: Sunny",
        "removed": "edits: [remove: {actor: nearest}]",
        "aside": "edits: [shift: {actor: ego, left_m: 1}]",
        "dark": "prompt: Night",
    }
    given = scenarios("\n  - ".join(f"{{name: {name}, scene: 'synthetic:3', {own}}}" for name, own in changes.items()))
    options = [*given, *QUICK, "--first_frame", "recorded", "--output", "out"]
    said = cli("generate", "--model", "frozendrive", *options, code=2).err
    assert [name for name in changes if f"'{name}'" in said] == ["removed", "aside", "dark"]


def test_boxes_that_the_model_was_not_given_are_not_labelled(cli):
    given = scenarios("{name: a, scene: 'synthetic:3', cameras: [front], prompt: under an overcast sky}")
    said = cli("generate", "--model", "panacea", *given, *QUICK, "--frames", 1, "--without", "boxes", "--output", "out")
    coco = json.loads(Path("out/coco.json").read_text())
    assert (len(coco["images"]), coco["annotations"]) == (1, [])
    assert "draws a clear one" in said.err


def test_a_real_log_is_told_what_it_lacks_and_may_go_without(cli, data):
    given = [
        *scenarios(
            f"{{name: a, scene: {data}/waymo/pvps_data_one_frame.tfrecord, edits: [remove: {{actor: nearest}}]}}"
        )
    ]
    command = ["generate", "--config", "frozendrive", *given, *QUICK, "--frames", 1, "--output", "out"]
    assert "has no map and no LiDAR points" in cli(*command, code=2).err
    cli(*command, "--without", "map", "lidar")
    coco = json.loads(Path("out/coco.json").read_text())
    assert len(coco["images"]) == 5 and len(coco["annotations"]) > 10
    cli("preview", *given, "--layout", "true", "--clip.frames", 1, "--output", "layouts")
    assert read_video(Path("layouts/a.mp4")).shape == (1, 2 * 64, 5 * 112, 3)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("generate --config panacea --best_of 2", "best_of is an option of Wan-VACE"),
        ("generate --config panacea --adapter x", "adapter is an option of Wan-VACE"),
        ("generate --config panacea --solver_steps 1001", "use from 1 to 200"),
        ("generate --config panacea --scenes synthetic:3 --clip.height 4096 --clip.width 4096", "pixels to attend"),
        ("generate --config panacea --guidance 0", "guidance is 0"),
        ("generate --config panacea --scenes synthetic:3 --prompt " + "z" * 80, "this model reads 77"),
        ("generate --config panacea --prompt no-rain", "would pass over 'no'"),
        ("generate --scenarios nano --guidance 2", "an option of surround-view models"),
        ("generate --scenarios nano --model nano-sd", "backbone"),
        ("evaluate --config panacea --baseline nano", "not a surround-view model"),
        ("evaluate --baseline panacea", "is a surround-view model"),
        ("evaluate --config panacea --protocols ego_shift", "protocols is an option of Wan-VACE"),
        ("rl --model frozendrive", "is a surround-view model"),
        ("triplets --model panacea --scenes synthetic:3", "is a surround-view model"),
    ],
)
def test_what_a_model_cannot_do_is_refused(cli, command, message):
    assert message in cli(*command.split(), "--output", "out", code=2).err
    assert not list(Path("out").glob("*.mp4"))
