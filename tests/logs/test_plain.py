import re
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from reindrive.config.errors import UserError
from reindrive.geometry import yaw_of
from reindrive.geometry.camera import Lens
from reindrive.logs import open_scene

SAVED = {
    "byte-order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "exponents": lambda text: text.replace("0.00001", "1e-5").replace("500000.25", "5.0000025E+05"),
    "capitals": lambda text: text.upper().replace("WALKER", "walker"),
    "whole numbers as floats": lambda text: re.sub(
        r"\b(\d+)(?=,)", lambda m: m[1] + ".0" * (text[m.start() - 1] != "."), text
    ),
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces and quotes": lambda text: re.sub(r"[^,\n]+", r' "\g<0>"', text),
    "title, comment and blank rows": lambda text: "Drive 1,,\n# by hand, in metres\n" + text.replace("\n", "\n\n,,\n"),
    "header as a comment": lambda text: "# " + text + "# the end, x\n",
    "columns reversed": lambda text: "".join(",".join(line.split(",")[::-1]) + "\n" for line in text.splitlines()),
    "id from numpy.savetxt": lambda text: text.replace(",7,", f",{7:.18e},"),
    "index column": lambda text: "".join(f"{i or ''},{line}\n" for i, line in enumerate(text.splitlines())),
}


def test_a_plain_log_means_what_its_tables_say(plain):
    scene = open_scene(plain)
    assert (list(scene.cameras), scene.fps, scene.missing) == (["front", "left"], pytest.approx(10), {})
    assert scene.world_from_ego[:, :3, 3].tolist() == [[0, 0, 0], [0, 1, 0], [0, 2, 0]]
    assert scene.cameras["front"].project(torch.tensor([0.0, 0, 1])).tolist() == [48, 32]
    assert [line.tolist() for line in scene.map_lines] == [[[-1.75, 0, 0], [-1.75, 30, 0]]]
    car, walker = scene.actors
    assert (car.id, car.present.tolist(), walker.present.tolist()) == ("7", [True] * 3, [False, True, False])
    assert car.world_from_box[1, :3, 3].tolist() == pytest.approx([-0.5, 10, 0.75], abs=1e-4)
    assert yaw_of(car.world_from_box).tolist() == pytest.approx([1.5708] * 3, abs=1e-4)
    seen = car.points[~car.points.completed]
    assert len(seen) > 300 and (seen.xyz[:, 0] + 2.25).abs().max() < 0.03
    assert seen.rgb.median(0).values.tolist() == [200, 40, 10]


@pytest.mark.parametrize("form", SAVED)
def test_tables_read_the_same_however_they_were_saved(plain, unfused, assert_same_scene, form):
    clean = unfused(plain)[0]
    for path in list(plain.glob("*.csv")):
        path.write_bytes(SAVED[form](path.read_text()).encode())
        path.rename(path.with_name(path.name.upper() if form == "capitals" else path.name))
    assert_same_scene(unfused(plain)[0], clean)


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        (
            "boxes.csv",
            "pedestrian",
            "pedestrain",
            "boxes.csv:4: unknown category 'pedestrain'. Did you mean 'pedestrian'",
        ),
        ("boxes.csv", "length", "lenght", "boxes.csv:1: unknown column 'lenght'. Did you mean 'length'"),
        ("boxes.csv", "yaw_rad", "yaw_deg", "boxes.csv:1: unknown column 'yaw_deg'. Did you mean 'yaw_rad'"),
        ("boxes.csv", "0.9,1.5", "0.9,90", "boxes.csv:4: an angle of 90 looks like degrees"),
        ("boxes.csv", "12,7", "10,7.0", "boxes.csv:3: actor '7' at frame 10 is on an earlier line"),
        ("boxes.csv", "12,7", "13,7", "boxes.csv:3: frame 13 is not in poses.csv"),
        ("boxes.csv", "walker", "Ego", "boxes.csv:4: scenarios give 'Ego' a meaning"),
        ("boxes.csv", "0.6,0.6", "0.6,-0.6", "boxes.csv:4: width is -0.6"),
        ("boxes.csv", "0.6,0.6", "0.6,0,6", "boxes.csv:4: this row has 11 values and the header 10"),
        ("boxes.csv", "0.6,0.6", "0.6", "boxes.csv:4: this row has 9 values and the header 10"),
        ("boxes.csv", "\n12,7", "\n#12,7", "boxes.csv:3: put a space after the #"),
        ("boxes.csv", "-2.5", "nan", "boxes.csv:4: y is 'nan'"),
        ("poses.csv", "4100001", '"4,100,001"', "poses.csv:3: y is '4,100,001'"),
        ("poses.csv", "1700000000.2", "1700000000.1", "poses.csv:4: time_s is 0 after the frame before"),
        ("poses.csv", "1700000000.2", "1700000200", "poses.csv:4: time_s is 199.9 after the frame before"),
        ("poses.csv", "\n12,", "\n11,", "poses.csv:4: frame 11 is on an earlier line"),
        ("cameras.csv", "front", "frnt", "cameras.csv:2: unknown camera 'frnt'. Did you mean 'front'"),
        ("cameras.csv", "left", "Front", "cameras.csv:3: camera 'front' is on an earlier line"),
        ("cameras.csv", "k1", "k4", "cameras.csv:1: unknown column 'k4'"),
        ("cameras.csv", "0.5,-0.5,0.5,-0.5", "1,0,0,0", "cameras.csv:2: this camera looks straight up"),
        ("cameras.csv", "0.7071,0,0", "0.7071,1,0", "cameras.csv:3: the quaternion has length 1.41"),
        ("cameras.csv", "front,96", "front,192", "10.png is 96x64, but its calibration describes 192x64"),
        ("cameras.csv", "-0.00001", "-50", "cameras.csv:3: a camera's distortion is too strong"),
    ],
)
def test_a_mistake_names_its_line(plain, file, old, new, words):
    (plain / file).write_text((plain / file).read_text().replace(old, new))
    with pytest.raises(UserError, match=re.escape(words)):
        open_scene(plain)


def test_a_misnamed_or_missing_file_is_named(plain):
    (plain / "boxes.csv").rename(plain / "boxs.csv")
    with pytest.raises(UserError, match=r"Did you mean 'boxes\.csv'"):
        open_scene(plain)
    (plain / "boxs.csv").unlink()
    np.save(plain / "lidar/000011.npy", np.zeros((3, 500)))
    with pytest.raises(UserError, match=r"000011\.npy: its shape is \[3, 500\]"):
        open_scene(plain)
    (plain / "images/left/11.png").unlink()
    with pytest.raises(UserError, match="left has no image for frame 11"):
        open_scene(plain)


def test_binary_sweeps_with_lost_beams_give_the_same_points(plain, unfused):
    clean = unfused(plain)[1]
    for path in list(plain.glob("lidar/*")):
        np.pad(np.load(path), ((0, 5), (0, 1)), constant_values=np.nan).astype("<f4").tofile(path.with_suffix(".bin"))
        path.unlink()
    torch.testing.assert_close(unfused(plain)[1], clean)


def test_a_track_is_absent_during_a_long_gap_in_its_labels(plain, unfused):
    (plain / "poses.csv").write_text((plain / "poses.csv").read_text().replace("1700000000.2", "1700000002"))
    assert unfused(plain)[0].actors[0].present.tolist() == [True, False, True]


def test_a_pincushion_lens_is_zoomed_until_the_image_has_no_empty_edge():
    lens = Lens(200, 300, 200, 200, 150, 100, k1=0.2)
    camera = lens.pinhole(torch.eye(4))
    corner = lens.project(torch.tensor(-150 / camera.fx), torch.tensor(-100 / camera.fy))
    assert camera.fx > 220 and corner.abs().max() <= 2


def test_the_example_in_the_docs_is_a_valid_log(plain, unfused):
    page = (Path(__file__).parents[2] / "docs/logs.md").read_text()
    for name, text in re.findall(r"```csv\n# (\S+)\n(.*?)```", page, re.DOTALL):
        (plain / name).write_text(text)
    for frame in range(2):
        Image.new("RGB", (1920, 1080)).save(plain / f"images/front/{frame}.jpg")
        (plain / f"lidar/00001{frame}.npy").rename(plain / f"lidar/{frame}.npy")
    scene = unfused(plain)[0]
    assert (scene.frames, list(scene.cameras), len(scene.actors)) == (2, ["front"], 1)
    assert scene.missing == {"camera left": "Camera left is left out: it has no row in cameras.csv."}


def test_a_table_in_another_format_is_named_and_a_users_own_table_is_not(plain, unfused):
    (plain / "boxes.csv").rename(plain / "boxes.xlsx")
    with pytest.raises(UserError, match=r"'boxes\.xlsx'\. Did you mean 'boxes\.csv'"):
        unfused(plain)
    (plain / "boxes.xlsx").rename(plain / "notes.csv")
    (plain / "lines.csv").rename(plain / "times.csv")
    assert list(unfused(plain)[0].missing) == ["boxes"]
