"""The true errors of one video, under the names by which `rl` and `evaluate` report them."""

from torch import Tensor

from reindrive.metrics.true_error import TrueError
from reindrive.render import Condition
from reindrive.render.units import Units


def true_errors(
    error: TrueError, video: Tensor, truth: Tensor, condition: Condition, min_size_px: float
) -> dict[str, float]:
    """`background_error` and, if a vehicle is large enough, `vehicle_error`."""
    vehicles = Units.from_scene(condition, min_size_px)
    scores = {"vehicle_error": error.vehicles(video, truth, vehicles)} if len(vehicles) else {}
    return scores | {"background_error": error.background(video, truth, condition)}
