"""What each number is called. One that a substitute network gives never carries the standard metric's name."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    key: str
    title: str
    higher_is_better: bool
    role: str | None = None
    """The network that it depends on, if that can be replaced."""
    substitute: tuple[str, str] = ("", "")
    """Its key and title under any network but the standard one."""


METRICS = (
    Metric("win_probability", "E(c): probability of beating the baseline", True),
    Metric("vehicle_error", "True vehicle error", False),
    Metric("background_error", "True background error", False),
    Metric("nta_iou", "NTA-IoU", True, "detector", ("detection_overlap", "Detection overlap")),
    Metric("ntl_iou", "NTL-IoU", True, "lanes", ("marking_and_background_overlap", "Marking and background overlap")),
    Metric("lane_iou", "Lane-only IoU", True, "lanes", ("marking_overlap", "Marking overlap")),
    Metric("fid", "FID", False, "distribution", ("feature_distance", "Feature distance")),
    Metric("motion_smoothness", "Motion smoothness", True, "interpolator", ("interpolation_fit", "Interpolation fit")),
    Metric("background_consistency", "Background consistency", True, "consistency", ("steadiness", "Steadiness")),
    Metric("image_quality", "Image quality", True, "quality", ("frame_score", "Frame score")),
)
SURROUND_METRICS = (
    Metric("view_disagreement", "Disagreement where cameras overlap", False),
    Metric("recorded_view_disagreement", "Disagreement in the recording", False),
    Metric("flicker", "Flicker", False),
    Metric("recorded_flicker", "Flicker in the recording", False),
)
