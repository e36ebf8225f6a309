"""Layouts, against the ray caster and against Waymo's own segmentation of real images."""

import io
from dataclasses import replace

import numpy as np
import pytest
import torch
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from PIL import Image
from torch.testing import assert_close

from reindrive.data_builders.surround_cases import Staging, open_for_layout
from reindrive.geometry import pose, rotation_about, transform
from reindrive.logs.synthetic import true_surfaces
from reindrive.logs.waymo.records import read_records
from reindrive.logs.waymo.segment import CAMERAS
from reindrive.media import fit_image
from reindrive.render.layout import (
    CLASSES,
    LIDAR_PLANE,
    MARKS,
    class_of,
    frozendrive_channels,
    marks,
    nearness,
    panacea_channels,
)
from reindrive.scene import Clip
from reindrive.scene.rig import NOBODY


def staged(scene, start=10, size=(128, 224)):
    return Staging.of(scene, Clip(1, *size), start)


@pytest.fixture(scope="module")
def ring():
    return staged(open_for_layout("synthetic:3+ring"))


def test_every_actor_that_a_camera_sees_lies_in_its_classs_plane_at_its_depth(ring):
    scene, covered, errors, own_depths = ring.scene, [], [], []
    for shot, planes in zip(ring.shots, ring.layout.planes[0], strict=True):
        for name, (pixels, points) in true_surfaces(scene, shot.camera, 10).items():
            own = planes[class_of(scene.actors[int(name)].category)][pixels[:, 1], pixels[:, 0]]
            depth = transform(scene.camera_from_world(shot.camera_name, 10), points)[:, 2]
            covered.append(own > 0)
            errors.append((planes[LIDAR_PLANE][pixels[:, 1], pixels[:, 0]].float() - nearness(depth)).abs())
            if depth.min() > 10:  # near by, a box's centre is far from its face
                own_depths.append(float(own[own > 0].min()) - float(nearness(depth.median())))
    assert torch.cat(covered).float().mean() > 0.995
    assert min(own_depths) > -12 and abs(np.median(own_depths)) < 4  # a nearer box of the class may cover all of it
    assert torch.cat(errors).median() <= 1


def test_the_maps_marks_lie_on_the_paint_and_the_asphalt(ring):
    empty = staged(replace(ring.scene, actors=()))
    planes, images = empty.layout.planes[0], ring.recorded()[0].float()
    drawn = dict(zip(MARKS, marks(planes).unbind(1), strict=True))
    free = ring.layout.planes[0, :, :10].amax(1) == 0
    asphalt = images[drawn["road"] & free & ~drawn["line"] & ~drawn["crossing"]]
    assert (asphalt.amax(1) - asphalt.amin(1) < 25).float().mean() > 0.95
    assert images[drawn["line"] & free].mean() > asphalt.mean() + 20
    assert not drawn["road"][:, :50].any()


def test_an_island_is_cut_out_of_its_road(ring):
    island = torch.tensor([[8.0, -1, 0], [16, -1, 0], [16, 1, 0], [8, 1, 0]])
    areas = ring.scene.map_areas | {"island": (island,)}
    before, after = (
        marks(staged(replace(ring.scene, map_areas=a), 0).layout.planes)[0, 0, 0] for a in (ring.scene.map_areas, areas)
    )
    assert before[70, 112] and not after[70, 112] and after[110, 112]


def test_each_method_reads_its_own_channels(ring):
    planes = ring.layout.planes[0]
    panacea, frozendrive = panacea_channels(planes, ring.layout.ego_from_pixel), frozendrive_channels(planes)
    assert (panacea.shape[1], frozendrive.shape[1]) == (19, 15)
    assert set(frozendrive[:, :14].unique().tolist()) == {0, 1}
    assert torch.equal(frozendrive[:, 4:14] > 0, panacea[:, :10] > 0)
    yaws = torch.tensor(ring.rig.yaws_deg).deg2rad()
    centres = 2 * panacea[:, 16:, 51, 112] - 1
    assert_close(centres, torch.stack([yaws.cos(), yaws.sin(), 0 * yaws], 1), atol=0.01, rtol=0)
    moved = ring.scene.world_from_ego[10, :3, 3].dist(ring.scene.world_from_ego[9, :3, 3])
    assert ring.layout.previous_from_ego[0, 0, 3] == pytest.approx(float(moved), rel=0.01)


@pytest.mark.parametrize(("name", "change"), [("boxes", {"actors": ()}), ("map", {"map_lines": (), "map_areas": {}})])
def test_leaving_something_out_equals_a_log_that_lacks_it(ring, name, change):
    lacking = staged(replace(ring.scene, **change)).layout
    assert torch.equal(ring.layout.without([name, "lidar"]).planes, lacking.without(["lidar"]).planes)


def fields(message, number):
    return [field.data for field in UnknownFieldSet(Empty.FromString(message)) if field.field_number == number]


def test_the_layout_of_the_real_waymo_frame_lies_on_its_vehicles_and_pedestrians(data):
    """The frame holds Waymo's labels for each pixel, which owe nothing to its 3D boxes or to our geometry."""
    path = data / "waymo/pvps_data_one_frame.tfrecord"
    scene, truth = open_for_layout(str(path)), {}
    for image in fields(next(read_records(path))[1], 4):
        (label,), name = fields(image, 10), CAMERAS[fields(image, 1)[0]]
        kinds = torch.from_numpy(np.array(Image.open(io.BytesIO(fields(label, 2)[0]))) // fields(label, 1)[0]).byte()
        masks = 255 * torch.stack([(kinds >= 2) & (kinds <= 5), kinds == 9, kinds == 9], dim=-1).byte()
        truth[name] = fit_image(scene.image.lenses[name].undistort(masks), 256, 384)[..., :2] > 127
    truth = torch.stack([truth[name] for name in scene.cameras]).movedim(-1, 0)

    def shares(turn_deg):
        turn = pose(rotation_about("z", torch.tensor(float(turn_deg)).deg2rad()), torch.zeros(3))
        planes = staged(replace(scene, world_from_ego=scene.world_from_ego @ turn), 0, (256, 384)).layout.planes[0]
        drawn = torch.stack([planes[:, :4].amax(1), planes[:, CLASSES.index("pedestrian")]]) > 0
        return (drawn & truth).sum((2, 3)), truth.sum((2, 3))

    inside, all_of = shares(0)
    assert (inside[0, 1:] / all_of[0, 1:] > 0.98).all()  # the front camera sees few, and some of those have no box
    assert (inside.sum(1) / all_of.sum(1) > 0.97).all()
    for turn_deg in (-3, 3):
        assert shares(turn_deg)[0][1].sum() / all_of[1].sum() < 0.8
    assert staged(scene, 0).rig.neighbours == ((1, 2), (3, 0), (0, 4), (NOBODY, 1), (2, NOBODY))
