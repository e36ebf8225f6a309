import json
import re
from dataclasses import replace

import pytest
import torch

from reindrive.config.command import parse
from reindrive.config.errors import UserError
from reindrive.data_builders.cases import CaseConfig, plan_cases, stream_cases
from reindrive.evaluate.evaluate import EvaluateConfig
from reindrive.evaluate.meter import Meter, Tally
from reindrive.evaluate.protocols import survey
from reindrive.generate.model import ClipChanges
from reindrive.generators.lora import Lora, LoraSize
from reindrive.media import to_pil, write_video
from reindrive.metrics.networks import Network, NetworkChoices, find_networks
from reindrive.scene.storage import save_scene

STANDARD = {"nta_iou", "ntl_iou", "lane_iou", "fid", "motion_smoothness", "background_consistency", "image_quality"}
PLUGINS = """
import torch
def nothing(frames): return [torch.empty(0, 4)]
def mean_colour(frames): return frames.numpy().mean((1, 2))
def chances(frames): return frames[..., 0] / 300
def scored(frames): return [torch.ones(4, 5)]
def rate(frames): return torch.full((len(frames),), 0.25)
def broken(frames): return torch.full((len(frames), 2), torch.nan)
rate.is_standard = True
"""


@pytest.fixture
def evaluate(cli, scenarios, tmp_path, monkeypatch):
    """The command, with plug-ins in place of the slow networks."""
    (tmp_path / "plugins.py").write_text(PLUGINS)
    monkeypatch.syspath_prepend(tmp_path)
    quick = {"detector": "nothing", "distribution": "mean_colour", "consistency": "mean_colour"}
    options = [f"--networks.{role}=plugins:{name}" for role, name in quick.items()]
    return lambda *more, code=0: cli(
        "evaluate", "--scenarios", scenarios, "--solver_steps", 1, *options, *more, code=code
    )


def test_the_protocols_move_the_ego_and_one_vehicle_as_the_paper_does(scenarios, street):
    config, recordings = CaseConfig(scenarios=str(scenarios), completion="mirror"), []
    plans = survey(plan_cases(config), config, lambda _, video: recordings.append(video)).plans
    assert [len(plans[name]) for name in ("scenarios", "ego_shift", "vehicle_shift")] == [3, 2, 2]
    assert [video.shape for video in recordings] == [(9, 64, 112, 3)] * 2
    ((_, ego),), ((_, vehicle),) = (stream_cases(config, plans[name][:1]) for name in ("ego_shift", "vehicle_shift"))
    recorded = street.world_from_ego[16:25]
    in_first_frame = (ego.labels.world_from_ego - recorded)[:, :3, 3] @ recorded[0, :3, :3]
    torch.testing.assert_close(in_first_frame, torch.arange(9)[:, None] * torch.tensor([0, 0.1, 0]))
    before = torch.stack([actor.world_from_box[16:25] for actor in street.actors], dim=1)
    moved = (vehicle.labels.world_from_box - before)[..., :3, 3].norm(dim=-1)
    torch.testing.assert_close(moved[:, moved.any(0)], torch.full((9, 1), 5.0))
    assert vehicle.labels.visible_boxes[:, moved.any(0)].any(-1).all()


def test_a_substitute_never_carries_the_standard_name_and_a_gap_gives_its_reason(evaluate, tmp_path):
    options = (
        "--networks.quality=plugins:rate",
        "--networks.interpolator=none",
        "--networks.consistency=plugins:broken",
    )
    result = json.loads(evaluate(*options, "--json").out)
    assert result == json.loads((tmp_path / "runs/evaluation/evaluation.json").read_text())
    assert list(result["protocols"]) == ["scenarios", "ego_shift", "vehicle_shift"]
    for protocol in result["protocols"].values():
        metrics, (video,) = protocol["metrics"], protocol["videos"]
        assert video["scenario"] == "roll & co"
        assert STANDARD & set(video["scores"]) == {"image_quality"}
        assert STANDARD & {key for key, metric in metrics.items() if metric["value"] is not None} == {"image_quality"}
        assert (metrics["image_quality"]["value"], metrics["detection_overlap"]["value"]) == (0.25, 0)
        assert metrics["feature_distance"]["substitute_for"] == "FID"
        assert metrics["vehicle_error"]["value"] > 0
        reasons = {key: metric["reason"] for key, metric in metrics.items() if metric["value"] is None}
        assert reasons == {
            "win_probability": "there is nothing to beat; give --adapter or --baseline",
            "motion_smoothness": "networks.interpolator is none",
            "steadiness": "its network returned something that is not a number",
        }
    page = (tmp_path / "runs/evaluation/report.html").read_text()
    assert "ego_shift: roll &amp; co" in page
    assert "this is not FID" in page
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:video"] * 3


@pytest.mark.parametrize("strength", [0, 1])
def test_an_adapter_is_compared_with_its_model_on_the_same_noise(evaluate, nano, tmp_path, strength):
    torch.manual_seed(0)
    lora = Lora(nano.network, LoraSize(), seed=0)
    for name, weight in nano.network.named_parameters():
        if "lora_B" in name:
            weight.data.normal_().mul_(strength)
    lora.export(tmp_path / "adapter")
    shown = evaluate("--adapter", "adapter", "--protocols", "scenarios", "--precision", "fp32").out
    assert "baseline" in shown
    metrics = json.loads((tmp_path / "runs/evaluation/evaluation.json").read_text())["protocols"]["scenarios"][
        "metrics"
    ]
    assert metrics["win_probability"]["baseline"] == pytest.approx(0.5, abs=1e-4)
    if strength:
        assert metrics["win_probability"]["value"] < 0.4
        assert metrics["background_error"]["value"] > metrics["background_error"]["baseline"]
    else:
        assert all(metric["value"] == pytest.approx(metric["baseline"], rel=1e-3) for metric in metrics.values())


def test_a_real_log_without_vehicles_or_a_map_says_what_it_lacks(evaluate, street, tmp_path):
    save_scene(replace(street, source="drive", actors=(), map_lines=()), tmp_path / "empty")
    (tmp_path / "empty.yaml").write_text("scenarios: [{name: quiet, scene: empty}]")
    protocols = json.loads(evaluate("--scenarios=empty.yaml", "--clip.frames=1", "--baseline=nano", "--json").out)[
        "protocols"
    ]
    assert protocols["vehicle_shift"]["left_out"] == ["quiet: no vehicle is in view"]
    metrics = protocols["ego_shift"]["metrics"]
    assert {key for key, metric in metrics.items() if metric["reason"] is None} == {"frame_score"}
    assert metrics["marking_overlap"]["reason"] == "the log has no map lines"
    assert "synthetic world" in metrics["vehicle_error"]["reason"]


def test_a_condition_video_is_measured_as_far_as_it_can_be(evaluate, condition, tmp_path):
    write_video(tmp_path / "given.mp4", condition.control[0], 10, lossless=True)
    to_pil(condition.reference[0]).save(tmp_path / "given.png")
    (tmp_path / "given.yaml").write_text("scenarios: [{name: mine, condition: given.mp4, reference: given.png}]")
    protocols = json.loads(evaluate("--scenarios=given.yaml", "--json").out)["protocols"]
    assert set(protocols["scenarios"]["videos"][0]["scores"]) == {"interpolation_fit", "steadiness", "frame_score"}
    assert "condition video" in protocols["scenarios"]["metrics"]["feature_distance"]["reason"]
    assert protocols["ego_shift"]["left_out"] == ["mine: it has no scene to edit"]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--protocols=ego", "unknown protocol 'ego'"),
        ("--networks.distribution=inceptoin", "Did you mean 'inception'"),
        ("--networks.lanes=plugins:absent", "networks.lanes 'plugins:absent'"),
        ("--networks.detector=weights/absent.pt", "absent.pt"),
        ("--completion=nan", "Did you mean 'nano'"),
        ("--output=run", "another report.html"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(evaluate, tmp_path, option, message):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/report.html").write_text("an RL run's")
    assert message in evaluate(option, code=2).err
    assert (tmp_path / "run/report.html").read_text() == "an RL run's"
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("role", "name", "message"),
    [("lanes", "chances", "a bool mask"), ("detector", "scored", "[4, 5]"), ("consistency", "rate", "features [T, F]")],
)
def test_a_plug_in_whose_result_would_be_misread_is_refused(evaluate, role, name, message):
    run = find_networks(NetworkChoices(**{role: f"plugins:{name}"}))[role](torch.device("cpu")).run
    with pytest.raises(UserError, match=re.escape(message)):
        run(torch.full((1, 8, 8, 3), 100, dtype=torch.uint8))


def test_the_frechet_distance_is_from_the_recordings_of_the_protocols_own_frames(scenarios):
    networks = dict.fromkeys(vars(NetworkChoices()), Network("none", None))
    networks["distribution"] = Network("colour", lambda frames: frames.float().mean((1, 2)), is_standard=True)
    meter, tally = Meter(networks, None, torch.device("cpu"), 12, 1), Tally()
    config = CaseConfig(scenarios=str(scenarios), completion="mirror")
    ((plan, case),) = stream_cases(config, plan_cases(config)[:1])
    video = case.condition.control[0]
    meter.add_recording(plan.scenario, video)
    meter.add_recording(replace(plan.scenario, start=0), 255 - video)
    meter.measure(tally, video[:5], None, case)
    meter.measure(tally, 255 - video, None, replace(case, labels=None))
    fid = meter.summarise(Tally.join([tally]), None)["fid"]
    assert (fid["value"], fid["videos"]) == (pytest.approx(0, abs=1e-6), 1)


def test_the_papers_recipe_names_its_protocols_and_size():
    config = parse("evaluate", EvaluateConfig, ["--config", "paper"])[0]
    assert (config.protocols, config.clip) == (("ego_shift", "vehicle_shift"), ClipChanges(49, 480, 832))
