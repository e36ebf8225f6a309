import math

import pytest
import torch
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

from reindrive.geometry import Camera, invert, pose, rotation_about, transform, z_buffer
from reindrive.media import fit_image

CAMERA = Camera(40, 60, 100.0, 80.0, 30.0, 20.0, torch.eye(4))


def test_projection_is_the_pinhole_formula():
    points = torch.tensor([[0, 0, 5.0], [1, -0.5, 10], [-2, 1, 8]])
    assert_close(CAMERA.project(points), torch.tensor([[30, 20.0], [40, 16], [5, 30]]))


def test_points_behind_or_beside_the_camera_are_not_located():
    index, row, column = CAMERA.locate(torch.tensor([[0, 0, -5.0], [1.05, -0.45, 10], [-3.01, 0, 10], [0, 0, 0]]))
    assert (index.tolist(), row.tolist(), column.tolist()) == ([1], [16], [40])


@pytest.mark.parametrize("axis", "xyz")
def test_rotations_are_right_handed(axis):
    assert_close(
        rotation_about(axis, torch.tensor(0.7)), torch.tensor(Rotation.from_euler(axis, 0.7).as_matrix()).float()
    )


def test_a_pose_turns_then_moves_and_its_inverse_undoes_it():
    a_from_b = pose(rotation_about("z", torch.tensor(math.pi / 2)), torch.tensor([10.0, 0, 1]))
    assert_close(transform(a_from_b, torch.tensor([[2.0, 0, 0]])), torch.tensor([[10.0, 2, 1]]))
    assert_close(invert(a_from_b) @ a_from_b, torch.eye(4))


@pytest.mark.parametrize("size", [(80, 80), (20, 30), (64, 240)])
def test_a_fitted_camera_sees_a_point_where_the_fitted_image_has_it(size):
    image = torch.zeros(40, 60, 3, dtype=torch.uint8)
    image[16:20, 34:38] = 200
    weight = fit_image(image, *size)[..., 0].float()
    centre = [(weight.sum(axis) * (torch.arange(size[1 - axis]) + 0.5)).sum() / weight.sum() for axis in (0, 1)]
    assert_close(CAMERA.fitted(*size).project(torch.tensor([0.6, -0.25, 10])), torch.stack(centre), atol=0.05, rtol=0)


@pytest.mark.parametrize("radius", [0.3, 1.0, 2.4])
def test_the_z_buffer_equals_painting_each_disc_from_far_to_near(radius):
    points = torch.rand(400, 3, generator=torch.Generator().manual_seed(0)) * 10 - torch.tensor([5, 5, 1])
    expected = torch.full((40, 60), -1)
    rows, columns = torch.meshgrid(torch.arange(40), torch.arange(60), indexing="ij")
    for number in points[:, 2].argsort(descending=True).tolist():
        if points[number, 2] > 0.1:
            column, row = CAMERA.project(points[number]).floor()
            expected[(rows - row) ** 2 + (columns - column) ** 2 <= radius**2] = number
    index, depth = z_buffer(CAMERA, points, radius)
    assert torch.equal(index, expected)
    assert torch.equal(depth, points[expected, 2].masked_fill(expected < 0, torch.inf))
