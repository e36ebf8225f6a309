import torch
from torch.testing import assert_close

from reindrive.geometry import Camera, pose
from reindrive.logs.fusion import fuse
from reindrive.logs.mirroring import mirror_completion
from reindrive.scene import Actor, Points, Scene

FRAMES = 9
LOOKING_ALONG_X = pose(torch.tensor([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]]), torch.zeros(3))


def wall(x, half=1.0):
    side = torch.linspace(-half, half, 40)
    return torch.cartesian_prod(torch.tensor([float(x)]), side, side)


def actor(category, xs, points=None):
    poses = pose(torch.eye(3).expand(FRAMES, 3, 3), torch.tensor([[x, 0.0, 0] for x in xs]))
    present = torch.ones(FRAMES, dtype=torch.bool)
    return Actor(
        "a", category, torch.tensor([2.0, 3, 3]), poses, torch.zeros(FRAMES), present, points or Points.join([])
    )


def scene(actors=(), ego_xs=(0,) * FRAMES):
    """Every pixel of frame f has the value 10 (f + 1)."""
    return Scene(
        "test",
        {"front": Camera(64, 64, 64.0, 64.0, 32.0, 32.0, LOOKING_ALONG_X)},
        torch.arange(FRAMES) / 10,
        actor("ego", ego_xs).world_from_box,
        tuple(actors),
        lambda _, frame: torch.full((64, 64, 3), 10 * (frame + 1), dtype=torch.uint8),
    )


def test_a_hidden_point_takes_no_colour_from_the_camera_it_is_hidden_from():
    fused = fuse(scene(), [(0, torch.cat([wall(5), wall(10)]))])
    assert fused.static.xyz[:, 0].unique().tolist() == [5]


def test_an_actors_box_hides_the_world_even_where_the_lidar_missed_it():
    assert len(fuse(scene([actor("car", [5] * FRAMES)]), [(0, wall(10))]).static) == 0


def test_a_point_takes_its_colour_from_the_nearest_view():
    xs = [0, 1, 2, 3, 2, 1, 0, 0, 0]
    fused = fuse(scene(ego_xs=xs), [(frame, wall(10 - x)) for frame, x in enumerate(xs)])
    assert fused.static.rgb.unique().tolist() == [40]


def test_a_moving_vehicle_fuses_in_its_box_frame_and_leaves_no_trail():
    xs = range(6, 6 + FRAMES)
    fused = fuse(scene([actor("car", xs)]), [(frame, wall(x - 1)) for frame, x in enumerate(xs)])
    points = fused.actors[0].points
    assert len(fused.static) == 0
    assert_close(points.xyz[~points.completed, 0], torch.full((1600,), -1.0))


def test_a_pedestrian_keeps_two_frames_either_side():
    fused = fuse(scene([actor("pedestrian", [6] * FRAMES)]), [(frame, wall(5)) for frame in range(FRAMES)])
    points = fused.actors[0].points
    assert points.frame[points.exists_at(5)].unique().tolist() == [3, 4, 5, 6, 7]


def test_mirroring_fills_the_unseen_side_in_black_and_covers_nothing_seen():
    left = wall(1.5, half=0.9)[:, [1, 0, 2]]
    points = mirror_completion(actor("car", [0] * FRAMES, Points.black(left))).points
    added = points[points.completed]
    assert len(added) == len(left)
    assert added.xyz[:, 1].unique().tolist() == [-1.5]
    assert not added.rgb.any()
