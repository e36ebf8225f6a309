"""Rigid transforms as [..., 4, 4] matrices. Bodies have x forward, y left and z up."""

from typing import Literal

import torch
from torch import Tensor


def pose(rotation: Tensor, translation: Tensor) -> Tensor:
    """[..., 3, 3] and [..., 3] to [..., 4, 4]."""
    matrix = rotation.new_zeros(*rotation.shape[:-2], 4, 4)
    matrix[..., :3, :3], matrix[..., :3, 3], matrix[..., 3, 3] = rotation, translation, 1
    return matrix


def invert(a_from_b: Tensor) -> Tensor:
    rotation = a_from_b[..., :3, :3].mT
    return pose(rotation, -(rotation @ a_from_b[..., :3, 3:])[..., 0])


def transform(a_from_b: Tensor, points_b: Tensor) -> Tensor:
    """Points [..., N, 3] in frame b, expressed in frame a."""
    return points_b @ a_from_b[..., :3, :3].mT + a_from_b[..., None, :3, 3]


def rotation_about(axis: Literal["x", "y", "z"], angle_rad: Tensor) -> Tensor:
    """Right-handed rotations [..., 3, 3]."""
    fixed = "xyz".index(axis)
    i, j = (fixed + 1) % 3, (fixed + 2) % 3
    matrix = angle_rad.new_zeros(*angle_rad.shape, 3, 3)
    matrix[..., fixed, fixed] = 1
    matrix[..., i, i] = matrix[..., j, j] = angle_rad.cos()
    matrix[..., j, i], matrix[..., i, j] = angle_rad.sin(), -angle_rad.sin()
    return matrix


def yaw_of(world_from_body: Tensor) -> Tensor:
    return torch.atan2(world_from_body[..., 1, 0], world_from_body[..., 0, 0])


def box_corners(size_m: Tensor) -> Tensor:
    """The [8, 3] corners of a box centred on the origin."""
    sides = size_m.new_tensor([-0.5, 0.5])
    return torch.cartesian_prod(sides, sides, sides) * size_m
