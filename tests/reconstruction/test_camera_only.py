"""From a log without LiDAR to a video, through the commands."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy.spatial.transform import Rotation
from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation, Dinov2Config, DPTImageProcessor, pipeline

from reindrive.config.files import WEIGHTS
from reindrive.data_builders.cases import CaseConfig, build_cases
from reindrive.generators.wan import load_pipeline
from reindrive.logs import open_scene
from reindrive.logs.synthetic.depth import true_depth
from reindrive.media import read_video, to_pil
from reindrive.reconstruction import depth, views
from reindrive.reconstruction.depth import measure_depth
from reindrive.scene import Clip, Shot

CPU, FRAMES = torch.device("cpu"), range(5)
SMALL = ["--clip.frames", 5, "--clip.height", 32, "--clip.width", 48]
LEFT = "scenarios: [{name: left, scene: %s, edits: [shift: {actor: ego, left_m: 2, duration_s: 0}]}]"


def psnr(video, truth):
    return float(-10 * ((video.float() - truth) / 255).square().mean().log10())


def row(pose):
    return ",".join(map(str, [*pose[:3, 3].tolist(), *Rotation.from_matrix(pose[:3, :3]).as_quat(scalar_first=True)]))


@pytest.fixture(scope="module")
def written(street, tmp_path_factory):
    """The street's front camera as a plain log, with depth maps at half its size."""
    log, camera = tmp_path_factory.mktemp("logs") / "drive", street.cameras["front"]
    for folder in ("images/front", "depth/front"):
        (log / folder).mkdir(parents=True)
    poses = [f"{n},{n / 10},{row(street.world_from_ego[n])}" for n in FRAMES]
    (log / "poses.csv").write_text("\n".join(["frame,time_s,x,y,z,qw,qx,qy,qz", *poses]))
    lens = f"front,224,128,{camera.fx},{camera.fy},{camera.cx - 0.5},{camera.cy - 0.5},{row(camera.ego_from_camera)}"
    (log / "cameras.csv").write_text(f"name,width,height,fx,fy,cx,cy,x,y,z,qw,qx,qy,qz\n{lens}")
    for frame, depth_m in zip(FRAMES, true_depth(street, Shot.of(street, Clip(5))), strict=True):
        to_pil(street.image("front", frame)).save(log / f"images/front/{frame}.png")
        np.save(log / f"depth/front/{frame}.npy", depth_m.numpy())
    return log


@pytest.fixture
def log(written, tmp_path):
    (tmp_path / "left.yaml").write_text(LEFT % "drive")
    return shutil.copytree(written, tmp_path / "drive")


@pytest.fixture(scope="module")
def aside(tmp_path_factory):
    (path := tmp_path_factory.mktemp("aside") / "left.yaml").write_text(LEFT % "'synthetic:1'")
    both = (CaseConfig(scenarios=str(path), clip=Clip(5), reconstruction=name) for name in ("nano", None))
    return [build_cases(config, with_truth=True)[0] for config in both]


def depth_model(folder, kind="metric"):
    """Depth Anything, small and random."""
    stages = {"out_indices": [1, 2, 3, 4], "reshape_hidden_states": False}
    backbone = Dinov2Config(hidden_size=16, num_hidden_layers=4, num_attention_heads=2, image_size=56, **stages)
    sizes = {"reassemble_hidden_size": 16, "neck_hidden_sizes": [8] * 4, "fusion_hidden_size": 8, "head_hidden_size": 8}
    config = DepthAnythingConfig(
        backbone_config=backbone, depth_estimation_type=kind, max_depth=80, initializer_range=0.15, **sizes
    )
    torch.manual_seed(0)
    DepthAnythingForDepthEstimation(config).save_pretrained(folder)
    DPTImageProcessor(size={"height": 56, "width": 56}).save_pretrained(folder)
    return str(folder)


def test_a_log_with_depth_maps_goes_from_import_to_a_video_of_the_true_view(cli, log, aside, street):
    cli("import", log, "--output", "stored")
    shutil.rmtree(log)
    options = ("--scenarios", "left.yaml", "--scenes", "stored", "--clip.frames", 5)
    assert "--config freegen" in cli("generate", *options, "--output", "points", code=2).err
    cli("generate", "--config", "freegen", *options, "--output", "videos")
    unmoved = Shot.of(street, Clip(5)).recorded_video(street)
    assert psnr(read_video("videos/left.mp4"), aside[0].truth) > psnr(unmoved, aside[0].truth) + 4
    changed = cli("generate", "--config", "freegen", *options, "--output", "videos", "--depth", "files", code=2)
    assert "reconstruction: " in changed.err


def test_a_log_of_images_alone_takes_its_depth_from_a_model(cli, log, tmp_path, monkeypatch):
    shutil.rmtree(log / "depth")
    monkeypatch.setattr(depth, "DEFAULT_MODEL", depth_model(tmp_path / "metric"))
    scene = open_scene(log, partial=True)
    depth_m, measured = measure_depth(scene, Shot.of(scene, Clip(1, 128, 128)), depth.depth_source(scene, "auto"), CPU)
    stock = pipeline("depth-estimation", depth.DEFAULT_MODEL)(str(log / "images/front/0.png"))["predicted_depth"]
    assert measured.all() and stock.std() > 0.1
    torch.testing.assert_close(depth_m[0], stock[:, 48:176].clamp(min=depth.CLOSEST_M))
    options = ("preview", "--config", "freegen", "--scenarios", "left.yaml", *SMALL, "--output", "out")
    cli(*options)
    assert read_video("out/left.mp4").float().mean() > 60
    assert "in metres" in cli(*options, "--depth", depth_model(tmp_path / "relative", "relative"), code=2).err
    assert "has no LiDAR" in cli(*options, "--depth", "LiDAR", code=2).err
    assert "Did you mean 'files'" in cli(*options, "--depth", "file", code=2).err


SAVED = {
    "float16": lambda d: d.astype("f2"),
    "big-endian float64": lambda d: d.astype(">f8"),
    "a channel axis": lambda d: d[None],
    "twice the size": lambda d: d.repeat(2, 0).repeat(2, 1),
}
WRONG = {
    "no street's depth": lambda d: 1000 * d,
    "is no street": lambda d: 1 / d,
    "not a table of floats": lambda d: d.clip(0, 200).astype("u2"),
    "its shape is [112, 64]": lambda d: d.T,
    "none of its values is above 0": lambda d: -d,
}


@pytest.mark.parametrize("form", [*SAVED, *WRONG])
def test_a_depth_map_reads_the_same_however_it_was_saved_or_names_its_fault(cli, log, form):
    clean = np.load(file := log / "depth/front/0.npy")
    with np.errstate(over="ignore"):
        np.save(file, (SAVED | WRONG)[form](clean))
    if form in WRONG:
        assert form in (message := cli("import", log, "--output", "stored", code=2).err) and str(file) in message
    else:
        scene = open_scene(log, partial=True)
        read = measure_depth(scene, Shot.of(scene, Clip(1)), "files", CPU)[0][0]
        torch.testing.assert_close(read, torch.tensor(clean).clamp(max=depth.FAR_M), rtol=1e-3, atol=0)


def test_import_refuses_disparity_and_a_cut_file_of_any_frame(cli, log):
    (file := log / "depth/front/3.npy").write_bytes((whole := file.read_bytes())[:-9])
    assert str(file) in cli("import", log, "--output", "stored", code=2).err
    file.write_bytes(whole)
    for file in log.glob("depth/front/*"):
        np.save(file, 300 / np.load(file))
    assert "disparity" in cli("import", log, "--output", "stored", code=2).err


def test_a_log_without_depth_or_a_model_is_refused_before_training_begins(cli, log, tmp_path, monkeypatch):
    shutil.rmtree(log / "depth")
    (tmp_path / "incomplete").mkdir()
    monkeypatch.setattr(depth, "DEFAULT_MODEL", str(tmp_path / "incomplete"))
    message = cli("sft", "--config", "freegen", "--scenes", log, *SMALL, "--output", "run", code=2).err
    assert "depth/CAMERA/FRAME.npy" in message and "--depth" in message and not Path("run").exists()


def test_a_camera_that_the_lidar_never_saw_is_refused(cli, log):
    (log / "lidar").mkdir()
    np.save(log / "lidar/0.npy", np.random.default_rng(0).uniform([-20, -5, 0], [-10, 5, 2], (100, 3)))
    options = ("--config", "freegen", "--scenarios", "left.yaml", *SMALL, "--depth", "lidar", "--output", "out")
    assert "gives none for camera front" in cli("preview", *options, code=2).err


@pytest.mark.parametrize("command", ["preview --completion none", "sft --clips.hidden_share 0"])
def test_options_of_the_points_are_refused(cli, command):
    assert "is for LiDAR points" in cli(*command.split(), "--config", "freegen", "--output", "out", code=2).err


def test_paths_through_the_same_frames_share_their_depth_and_no_others_do(log, tmp_path, monkeypatch):
    measured = []
    monkeypatch.setattr(views, "measure_depth", lambda *given: measured.append(given[1]) or measure_depth(*given))
    entry = "{name: n%d, scene: drive, start: %d, edits: [shift: {actor: ego, left_m: %d, duration_s: 0}]}"
    entries = [entry % (number, *place) for number, place in enumerate([(0, 1), (0, 2), (3, 2)])]
    (path := tmp_path / "three.yaml").write_text(f"scenarios: [{', '.join(entries)}]")
    one, two, _ = build_cases(CaseConfig(scenarios=str(path), clip=Clip(1, 32, 48), reconstruction="nano"))
    assert [shot.frames[0] for shot in measured] == [0, 3]
    assert not torch.equal(one.condition.control, two.condition.control)


def test_gaps_in_depth_take_their_neighbours_and_lidar_agrees_with_the_ray_caster(street, shot):
    (lidar, measured), (exact, _) = (measure_depth(street, shot, source, CPU) for source in ("lidar", "files"))
    assert 0.5 < measured.float().mean() < 0.95 and lidar.max() < 120
    assert (lidar / exact).log().abs()[measured].median() < 0.03


def test_boxes_agree_with_those_of_the_points(aside):
    ours, theirs = (case.labels.visible_boxes for case in aside)
    large = (theirs[..., 2:] - theirs[..., :2]).amin(-1) > 10
    assert large.sum() >= 5 and (ours - theirs)[large].abs().mean() < 1.5
    assert torch.equal(aside[0].condition.boxes[0], ours)


@pytest.mark.parametrize(
    "edit",
    [
        "spin: {actor: nearest, degrees: 90}",
        "remove: {actor: '0'}",
        "add: {actor: extra, category: car}",
        "time_lapse: {duration_s: 2}",
    ],
)
def test_an_edit_of_an_actor_is_refused_with_a_pointer(cli, tmp_path, edit):
    (tmp_path / "s.yaml").write_text(f"scenarios: [{{name: a, scene: 'synthetic:1', edits: [{edit}]}}]")
    message = cli("generate", "--config", "freegen", "--scenarios", "s.yaml", "--output", "out", code=2).err
    assert "s.yaml" in message and "use the point-cloud recipe" in message


@pytest.mark.parametrize(
    "command", ["generate --scenarios aside", "evaluate", "rl --scenarios aside", "sft --scenes synthetic:1"]
)
def test_no_command_gives_a_model_the_other_kind_of_condition(cli, command):
    assert "trained on Gaussians" in cli(*command.split(), "--model", "freegen", "--output", "out", code=2).err
    if not command.startswith("sft"):  # which is how a model comes to read them
        options = ("--model", "nano", "--config", "freegen", "--output", "out", *SMALL)
        assert "trained on pseudo-images" in cli(*command.split(), *options, code=2).err


@pytest.mark.parametrize("train", ["full", "lora"])
def test_sft_teaches_a_model_of_points_the_new_channels(cli, log, train):
    options = ("--model", "nano", "--scenes", log, "--train", train, "--steps", 1, "--batch", 1, *SMALL)
    cli("sft", "--config", "freegen", *options, "--output", "run")
    network = load_pipeline("run", torch.float32, torch.float32).transformer
    assert network.vace_patch_embedding.weight[:, 48:].flatten(1).any(0).all()


def test_rl_trains_an_adapter_on_top_that_evaluate_takes(cli, tmp_path):
    (tmp_path / "left.yaml").write_text(LEFT % "'synthetic:1'")
    options = ("--config", "freegen", "--scenarios", "left.yaml", "--clip.frames", 5, "--json")
    reward = ("--reward.function", "reindrive.reward.examples:steadier")
    assert json.loads(cli("rl", *options, *reward, "--steps", 1, "--group", 2, "--output", "run").out)["steps"] == 1
    assert all(weight.any() for weight in load_file("run/adapter/pytorch_lora_weights.safetensors").values())
    none = ("--networks.detector", "none", "--protocols", "ego_shift")
    result = json.loads(cli("evaluate", *options, *none, "--adapter", "run").out)
    assert (
        result["reconstruction"] == "nano"
        and result["protocols"]["ego_shift"]["metrics"]["background_error"]["value"] > 0
    )


def test_the_bundled_weights_take_six_megabytes_at_most():
    files = [file for folder in ("models/freegen", "reconstruction") for file in (WEIGHTS / folder).rglob("*.*")]
    assert 0 < sum(file.stat().st_size for file in files) <= 6e6


def test_kittis_held_out_frames_are_nearer_their_gaussians_than_the_frame_before(data, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "docs")
    from off_path import OffPathConfig, measure

    scores = measure(OffPathConfig(rows=("recorded", "nano"), log=str(data / "kitti"), clip=Clip(13)))
    assert scores["nano"]["held out"]["psnr"][0] > scores["recorded"]["held out"]["psnr"][0] + 4
