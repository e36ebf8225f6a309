"""Exported boxes against the synthetic world's ray caster, after every edit. With -s, the figures are printed."""

import json
from types import SimpleNamespace

import pytest
import torch
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchvision.ops import box_iou

from reindrive.data_builders.cases import CaseConfig, plan_cases, stream_cases
from reindrive.generate.records import label_record
from reindrive.generate.videos import GenerateConfig, generate
from reindrive.geometry import invert, transform
from reindrive.logs.synthetic import true_surfaces
from reindrive.scene import Clip, Shot
from reindrive.scene.edits import EDITS, apply_edits

SETTINGS = {
    "spin": "actor: nearest, degrees: 135",
    "roll": "actor: nearest, degrees: -60",
    "rollover": "actor: lead",
    "drift": "actor: lead",
    "shift": "actor: ego, left_m: 1.5",
    "lift": "up_m: 2",
    "turn": "actor: ego, degrees: 15",
    "lane_change": "actor: lead, left_m: 3",
    "cut_in": "actor: beside",
    "speed": "actor: nearest, factor: 2",
    "brake": "actor: lead",
    "head_on": "actor: oncoming or new",
    "rear_end": "actor: ego, target: lead",
    "jaywalk": "",
    "cyclist_crossing": "",
    "path": "actor: lead, keyframes: [{forward_m: 2, left_m: 2, up_m: 1, pitch_deg: 20}]",
    "add": "actor: extra, category: van, like: bundled, forward_m: 9, heading_deg: 40",
    "copy": "actor: lead, forward_m: -6",
    "remove": "actor: nearest",
    "openscenario": "file: standing.xosc, forward_m: 9",
    "time_lapse": "duration_s: 2.4",
}
STANDING = """<OpenSCENARIO><Entities><ScenarioObject name="extra"><CatalogReference/></ScenarioObject></Entities>
<Storyboard><Init><Actions><Private entityRef="extra"><PrivateAction><TeleportAction><Position>
<WorldPosition x="0" y="0"/></Position></TeleportAction></PrivateAction></Private></Actions></Init></Storyboard>
</OpenSCENARIO>"""


@pytest.fixture(scope="module")
def every_edit(stored_street):
    assert set(SETTINGS) == set(EDITS)
    lines = [
        f"- {{name: {word}, scene: street, start: 16, edits: [{word}: {{{s}}}]}}\n" for word, s in SETTINGS.items()
    ]
    (stored_street.parent / "standing.xosc").write_text(STANDING)
    path = stored_street.parent / "every-edit.yaml"
    path.write_text("scenarios:\n" + "".join(lines))
    return str(path)


@pytest.fixture(scope="module")
def generated(every_edit, tmp_path_factory):
    output = tmp_path_factory.mktemp("labelled")
    generate(GenerateConfig(scenarios=every_edit, output=str(output), solver_steps=1, workers=0))
    return output


def compare(street, plan, clip, record, frames, tally):
    """Check a record's 3D boxes and cameras exactly, and add its 2D boxes to the tally."""
    shot = Shot.of(street, clip, plan.scenario.start)
    scene, lens = apply_edits(street, shot, plan.scenario.edits), SimpleNamespace(**record["camera"])
    for frame in (record["frames"][index] for index in frames):
        truth = true_surfaces(scene, shot.camera, frame["scene_frame"])
        objects = {entry["track_id"]: entry for entry in frame["objects"]}
        tally.labelled += sum(bool(entry["box_2d"]) for entry in objects.values())
        tally.phantoms += sum(bool(entry["box_2d"]) and name not in truth for name, entry in objects.items())
        for name, (pixels, points) in truth.items():
            entry = {key: torch.tensor(value) for key, value in objects[name].items() if isinstance(value, list)}
            x, y, z = transform(invert(torch.tensor(frame["world_from_camera"])), points).unbind(1)
            reprojected = torch.stack([x / z * lens.fx + lens.cx, y / z * lens.fy + lens.cy], dim=1)
            assert (reprojected - pixels - 0.5).abs().max() < 0.01
            local = transform(invert(entry["camera_from_box"]), torch.stack([x, y, z], dim=1))
            assert (local - transform(invert(entry["world_from_box"]), points)).abs().max() < 1e-3
            assert (local.abs() - entry["size_m"] / 2).max() < 1e-3
            assert (reprojected > entry["projected_box_2d"][:2] - 0.02).all()
            assert (reprojected < entry["projected_box_2d"][2:] + 0.02).all()
            box = torch.cat([pixels.amin(0), pixels.amax(0) + 1]).float()
            if (box[2:] - box[:2]).prod() >= (clip.height / 10) ** 2:
                iou = float(box_iou(box[None], entry.get("box_2d", torch.zeros(4))[None]))
                tally.ious.setdefault(plan.scenario.name, []).append(iou)


@pytest.mark.parametrize("clip", [Clip(), Clip(5, 480, 832)], ids=["as generated", "full size"])
def test_exported_boxes_match_the_truth_after_every_edit(street, every_edit, generated, clip):
    tally = SimpleNamespace(ious={}, labelled=0, phantoms=0)
    plans = plan_cases(CaseConfig(scenarios=every_edit, workers=0))
    if clip == Clip():
        for plan in plans:
            record = json.loads((generated / f"labels/{plan.scenario.name}.json").read_text())
            compare(street, plan, clip, record, range(0, 9, 2), tally)
    else:
        for plan, case in stream_cases(CaseConfig(scenarios=every_edit, clip=clip, workers=0), plans):
            compare(street, plan, clip, label_record("", case.labels), [4], tally)
    ious = torch.tensor([iou for found in tally.ious.values() for iou in found])
    worst = min(sum(found) / len(found) for found in tally.ious.values())
    print(
        f"\n{clip.height}x{clip.width}: {len(ious)} boxes, mean IoU {ious.mean():.3f}, worst edit {worst:.3f}, "
        f"{(ious > 0.5).float().mean():.1%} over 0.5; {tally.phantoms} of {tally.labelled} labels on hidden actors"
    )
    assert set(tally.ious) == set(EDITS)
    assert ious.mean() > 0.93 and worst > 0.88 and (ious > 0.5).float().mean() > 0.97
    assert tally.phantoms < 0.02 * tally.labelled


def test_the_coco_file_loads_and_evaluates_in_pycocotools(generated):
    coco = COCO(generated / "coco.json")
    assert len(coco.imgs) == 9 * len(EDITS)
    for image in coco.imgs.values():
        with Image.open(generated / image["file_name"]) as file:
            assert file.size == (image["width"], image["height"])
    (last,) = (image for image in coco.imgs.values() if image["file_name"] == "images/cyclist_crossing/000008.jpg")
    (cyclist,) = coco.loadAnns(coco.getAnnIds(last["id"], coco.getCatIds(["cyclist"])))
    objects = json.loads((generated / "labels/cyclist_crossing.json").read_text())["frames"][8]["objects"]
    left, top, width, height = cyclist["bbox"]
    assert [left, top, left + width, top + height] == objects[-1]["box_2d"]
    assert {box["track_id"] for box in coco.loadAnns(coco.getAnnIds(catIds=cyclist["category_id"]))} == {
        cyclist["track_id"]
    }
    detections = coco.loadRes([box | {"score": 1} for box in coco.anns.values()])
    evaluation = COCOeval(coco, detections, "bbox")
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    assert evaluation.stats[0] == pytest.approx(1)
