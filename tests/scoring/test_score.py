import json
from itertools import permutations

import pytest
import torch

from reindrive.config.command import parse
from reindrive.config.errors import UserError
from reindrive.config.files import WEIGHTS
from reindrive.config.seeds import seeded
from reindrive.data_builders.damage import damaged, ghosting, melt
from reindrive.media import from_pil, read_image, read_video, resized, to_pil, write_video
from reindrive.media.alignment import Aligned
from reindrive.perception.vehicles import vehicles_in
from reindrive.reward.judge import Judge
from reindrive.scoring import Scorer, ScorerConfig
from reindrive.scoring.boxes import read_boxes
from reindrive.scoring.folders import interval
from reindrive.scoring.score import ScoreConfig

BOX = [40.0, 60, 200, 150]
HOSTILE = "<img src=x onerror=1> [bold] 車"


@pytest.fixture(scope="module")
def footage_judge():
    return Judge.load("footage")


@pytest.fixture
def judge(footage_judge, monkeypatch):
    """The bundled judge, loaded once, with a detector that finds BOX in any frame that is not blank."""

    def detect(frames):
        return [torch.tensor([BOX] * bool(frame.float().std() > 2)).view(-1, 4) for frame in frames]

    monkeypatch.setattr(Scorer, "judge", footage_judge)
    monkeypatch.setattr(Scorer, "detector", staticmethod(detect))
    return footage_judge


@pytest.fixture(scope="module")
def clips(data, tmp_path_factory):
    """Two frames each of a real car, from a camera that no bundled weights were trained on."""
    folder = tmp_path_factory.mktemp("clips")
    (photograph,) = (data / "kitti").rglob("image_02/data/0000000010.*")
    clean = read_image(photograph)[120:300, 100:420]
    images = {"clean": clean, "copy": clean, "large": resized(clean, 360, 640), "blank": torch.full_like(clean, 90)}
    images |= {kind.__name__: damaged(clean, 0.5, seeded(0), [kind]) for kind in (melt, ghosting)}
    for name, image in images.items():
        write_video(folder / f"{name}.mp4", torch.stack([image] * 2), 10)
    return {name: folder / f"{name}.mp4" for name in images}


def scored(cli, *arguments):
    return json.loads(cli("score", *arguments, "--json").out)


def test_straight_after_install_a_clean_clip_beats_a_melted_one(cli, clips):
    result = scored(cli, clips["melt"], clips["clean"], "--frames", 1)
    worse, better = result["videos"]
    assert (worse["path"], worse["win_rate"]) == (str(clips["melt"]), 0)
    assert better["preference"] == pytest.approx(1 - worse["preference"]) and better["preference"] > 0.85
    assert result["units"] >= 1


def test_the_bundled_head_is_under_a_megabyte():
    assert sum(file.stat().st_size for file in (WEIGHTS / "judges/footage").iterdir()) <= 10**6


def test_no_figure_depends_on_the_order_of_the_arguments(cli, clips, judge):
    results = [scored(cli, *order)["videos"] for order in permutations(clips[n] for n in ("clean", "melt", "blank"))]
    by_path = [{video["path"]: video for video in videos} for videos in results]
    assert all(found == by_path[0] for found in by_path)
    assert by_path[0][str(clips["clean"])]["win_rate"] == 1


def test_a_copy_ties_exactly_and_a_rescale_decides_nothing(clips, judge):
    assert Scorer().rank(clips["clean"], clips["copy"]).preference == [0.5, 0.5]
    rescaled = Scorer().rank(clips["clean"], clips["large"])
    assert rescaled.win_rate == [0, 0]
    assert Scorer().rank(clips["large"], clips["ghosting"]).win_rate == [1, 0]


def test_a_grey_recording_is_judged_on_its_vehicles_and_not_on_its_lack_of_colour(cli, clips, judge, tmp_path):
    for name in ("clean", "melt"):
        grey = [from_pil(to_pil(frame).convert("L")) for frame in read_video(clips[name])]
        write_video(tmp_path / f"{name}.mp4", torch.stack(grey), 10)
    assert Scorer().rank("clean.mp4", clips["ghosting"]).win_rate == [1, 0]
    assert Scorer().rank("melt.mp4", clips["clean"]).win_rate == [0, 1]
    assert "compared in grey" in cli("score", "clean.mp4", clips["clean"]).out
    assert not Scorer().rank(clips["blank"], clips["clean"]).in_grey


def test_backbone_work_is_linear_in_the_number_of_videos(clips, judge, monkeypatch):
    counts, embed = [], judge.embed
    monkeypatch.setattr(judge, "embed", lambda crops: counts.append(len(crops)) or embed(crops))
    ranking = Scorer(ScorerConfig(frames=1)).rank(*clips.values())
    assert sum(counts) == len(clips) * len(ranking.units) == 6


def test_a_vehicle_found_in_any_video_counts_once_and_the_bonnet_not_at_all():
    found = {0: [[0.0, 80, 100, 100]], 1: [[10.0, 10, 30, 30], [50, 10, 70, 30]], 2: [[9.0, 10, 31, 30]]}
    frames = torch.arange(3, dtype=torch.uint8).view(3, 1, 1, 1).expand(-1, 100, 100, 3)
    for order in permutations(range(3)):
        boxes = vehicles_in(frames[list(order)], lambda some: [torch.tensor(found[int(f.max())]) for f in some])
        assert boxes.tolist() == [[9, 10, 31, 30], [50, 10, 70, 30]]


def test_the_table_and_the_report_rank_best_first_and_keep_names_as_text(cli, clips, judge, tmp_path):
    (tmp_path / f"{HOSTILE}.mp4").symlink_to(clips["ghosting"])
    (tmp_path / "boxes.csv").write_text("frame,left,top,right,bottom\n0,40,60,60,80\n1,40,60,200,150\n")
    table = cli("score", f"{HOSTILE}.mp4", clips["clean"], "--boxes", "boxes.csv", "--report", "new/r.html").out
    assert table.index("clean.mp4") < table.index(HOSTILE)
    page = (tmp_path / "new/r.html").read_text()
    assert "<img src=x" not in page and "&lt;img src=x onerror=1&gt; [bold] 車" in page
    assert page.count("data:image/jpeg") == 4 and page.index("frame 1,") < page.index("frame 0,")


def test_two_folders_are_compared_pair_by_pair(cli, clips, judge, tmp_path):
    links = {"old/1": "melt", "new/1": "clean", "old/2": "ghosting", "new/2": "clean", "new/3": "clean"}
    for name, clip in (links | {"old/4": "blank", "new/4": "blank"}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.mp4").symlink_to(clips[clip])
    result = scored(cli, "old", "new", "--report", "r.html")
    assert [pair["name"] for pair in result["pairs"]] == ["1", "2"]
    assert result["left_out"] == {"3": "only in new", "4": "no vehicle was found"}
    new, each = result["videos"][1], [pair["videos"][1]["preference"] for pair in result["pairs"]]
    assert new["preference"] == pytest.approx(sum(each) / 2, abs=1e-6) and new["preference"] > 0.85
    assert new["interval"] == interval(each)
    assert "Left out 3" in cli("score", "old", "new").out


def test_the_interval_is_students():
    assert interval([0.5, 0.6, 0.7]) == pytest.approx(
        [0.6 - 4.303 * 0.1 / 3**0.5, 0.6 + 4.303 * 0.1 / 3**0.5], abs=1e-4
    )
    assert interval([0.9]) is None


def test_boxes_follow_their_video_to_the_common_size(clips, tmp_path):
    videos = Aligned.open([clips["clean"], clips["large"]])
    (tmp_path / "b.csv").write_text("frame,left,top,right,bottom\n1,80,120,400,300\n")
    objects = [{"category": kind, "box_2d": [20, 30, 100, 75]} for kind in ("tram", "cyclist")]
    labels = {"camera": {"width": 160, "height": 90}, "frames": [{"objects": []}, {"objects": objects}]}
    (tmp_path / "b.json").write_text(json.dumps(labels))
    for name in ("b.csv", "b.json"):
        assert {f: b.tolist() for f, b in read_boxes(tmp_path / name, videos, clips["large"]).items()} == {1: [BOX]}
    for wrong in ({"camera": {"width": 90, "height": 90}}, {"frames": labels["frames"][1:]}):
        (tmp_path / "b.json").write_text(json.dumps(labels | wrong))
        with pytest.raises(UserError, match=r"b\.json describes .*large\.mp4 has 2 of 640x360"):
            read_boxes(tmp_path / "b.json", videos, clips["large"])


def test_boxes_take_a_decimal_comma_unless_it_may_mark_thousands(clips, tmp_path):
    videos = Aligned.open([clips["clean"]] * 2)
    (path := tmp_path / "b.csv").write_text("frame;left;top;right;bottom\n0;1,5;60;200;150\n")
    assert read_boxes(path, videos, None)[0].tolist() == [[1.5, 60, 200, 150]]
    path.write_text(path.read_text().replace("1,5", "1,050"))
    with pytest.raises(UserError, match=r"b\.csv:2: left is '1,050'"):
        read_boxes(path, videos, None)


def test_frames_whose_boxes_are_all_too_small_are_not_sampled(clips, judge):
    boxes = {0: torch.tensor([BOX]), 1: torch.tensor([[0.0, 0, 5, 5]])}
    ranking = Scorer(ScorerConfig(frames=1)).rank_aligned(Aligned.open([clips["clean"], clips["melt"]]), boxes)
    assert ranking.units.frame.tolist() == [0]


def test_what_was_not_compared_is_stated_and_a_name_cannot_steer_the_terminal(cli, clips, judge, tmp_path):
    write_video(tmp_path / (name := "long\x1b[2J.mp4"), read_video(clips["clean"]).repeat(6, 1, 1, 1), 10)
    assert scored(cli, name, clips["melt"])["left_over_s"] == 1
    table = cli("score", name, clips["melt"], "--report", "r.html").out
    for text in (table, (tmp_path / "r.html").read_text()):
        assert "the last 1.0 s of the longest were not compared" in text and "long?[2J.mp4" in text


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("clean.mp4", "two or more"),
        ("clean.mp4 gone.mp4 --judge nobody", "gone.mp4 does not exist"),
        ("clean.mp4 copy.mp4 --judge nobody", "judge 'nobody'"),
        ("blank.mp4 blank.mp4", "no vehicle"),
        ("--report melt.mp4 clean.mp4 copy.mp4", "HTML file"),
        ("clean.mp4 large.mp4 --boxes b.csv", "--boxes_of"),
        ("clean.mp4 copy.mp4 --boxes b.csv", "b.csv:2: frame is 2"),
        ("clean.mp4 copy.mp4 --detector gone/yolo.pt", "gone/yolo.pt"),
        ("clean.mp4 copy.mp4 --boxes_of copy.mp4", "give the file as --boxes"),
        (". clean.mp4", "folder of videos"),
    ],
)
def test_what_cannot_be_scored_is_an_error(cli, clips, judge, tmp_path, arguments, words):
    for path in clips.values():
        (tmp_path / path.name).symlink_to(path)
    (tmp_path / "b.csv").write_text("frame,left,top,right,bottom\n2,1,1,50,50\n")
    captured = cli("score", *arguments.split(), "--json", code=2)
    assert words in captured.err and not captured.out


def test_the_papers_recipe_names_its_detector_and_names_stay_text():
    config, _ = parse("score", ScoreConfig, ["001", "a: [b].mp4", "--config", "paper"])
    assert (config.videos, config.detector) == (("001", "a: [b].mp4"), "yolo26x.pt")
