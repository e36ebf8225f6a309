import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

from reindrive.config.errors import Problems
from reindrive.logs.sources import find_scenes

ORACLES = Path(__file__).parents[1] / "oracles"
PLAIN = {
    "cameras.csv": """name,width,height,fx,fy,cx,cy,k1,x,y,z,qw,qx,qy,qz
front,96,64,80,80,47.5,31.5,0,1.5,0,1.6,0.5,-0.5,0.5,-0.5
left,96,64,80,80,47.5,31.5,-0.00001,1,0.5,1.6,0.7071,-0.7071,0,0
""",
    "poses.csv": """frame,time_s,x,y,z,yaw_rad
10,1700000000.0,500000.25,4100000,12,1.5708
11,1700000000.1,500000.25,4100001,12,1.5708
12,1700000000.2,500000.25,4100002,12,1.5708
""",
    "boxes.csv": """frame,id,category,length,width,height,x,y,z,yaw_rad
10,7,car,4.5,1.8,1.5,10,0.5,0.75,0.00001
12,7,car,4.5,1.8,1.5,8,0.5,0.75,0.00001
11,walker,pedestrian,0.6,0.6,1.8,6,-2.5,0.9,1.5
""",
    "lines.csv": """line,x,y,z
1,499998.5,4100000,12
1,499998.5,4100030,12
""",
}


def unpacked(name, folder):
    shutil.unpack_archive(ORACLES / f"{name}.zip", folder)
    return folder


@pytest.fixture
def waymo(tmp_path):
    """A made-up segment as v1 and v2, written by Waymo's toolkit, beside its `answers.npz`."""
    return unpacked("waymo", tmp_path / "waymo")


@pytest.fixture
def nuscenes(tmp_path):
    """Two made-up scenes, beside the devkit's `answers.npz`."""
    return unpacked("nuscenes", tmp_path / "nuscenes")


@pytest.fixture
def plain(tmp_path):
    """The ego drives north, a metre a frame, towards the back of a standing car."""
    log = tmp_path / "logs" / "drive"
    for folder in ("images/front", "images/left", "lidar"):
        (log / folder).mkdir(parents=True)
    for name, text in PLAIN.items():
        (log / name).write_text(text)
    across, along = (axis.ravel() for axis in np.mgrid[-0.8:0.8:20j, 0.3:1.4:20j])
    for step, frame in enumerate((10, 11, 12)):
        back, road = (0 * along + 7.75 - step, across + 0.5, along), (6 + along, 3 * across, 0 * along)
        np.save(log / f"lidar/{frame:06d}.npy", np.concatenate([back, road], axis=1).T)
        for camera in ("front", "left"):
            Image.new("RGB", (96, 64), (200, 40, 10)).save(log / f"images/{camera}/{frame}.png")
    return log


@pytest.fixture
def unfused():
    """A log's scene without points, and its sweeps by frame."""

    def read(path):
        (log,) = find_scenes([path], Problems())
        scene, sweeps = log.read()
        return scene, dict(sweeps)

    return read


@pytest.fixture
def assert_same_scene():
    def contents(scene):
        owners = [scene.static, *scene.actors, *(actor.points for actor in scene.actors), *scene.cameras.values()]
        values = [value for owner in owners for value in vars(owner).values()]
        images = [scene.image(camera, frame) for camera in scene.cameras for frame in range(scene.frames)]
        tensors = [value for value in values if isinstance(value, torch.Tensor)]
        tensors += [scene.times_s, scene.world_from_ego, *scene.ego_from_exposure.values(), *scene.map_lines, *images]
        return [*scene.cameras, scene.missing, *(v for v in values if isinstance(v, str | float | int))], tensors

    def check(one, other):
        (words, tensors), (other_words, other_tensors) = contents(one), contents(other)
        assert words == other_words
        assert_close(tensors, other_tensors, rtol=0, atol=0)

    return check
