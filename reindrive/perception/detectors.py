"""Vehicle detectors. Each takes uint8 frames [T, H, W, 3] and returns, per frame, boxes [n, 4] in pixels."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError

import torch
from torch import Tensor

from reindrive.config.compute import Compute
from reindrive.config.errors import UserError, loading_model, reading
from reindrive.config.extras import require_extra
from reindrive.config.hub import require_hub_file
from reindrive.config.startup import importing
from reindrive.media.alignment import Align, Aligned

Detector = Callable[[Tensor], list[Tensor]]
VEHICLE_CLASSES = frozenset({"car", "bus", "truck"})
YOLO_SUFFIXES = (".pt", ".yaml")
DEFAULT_DETECTOR = "facebook/detr-resnet-50"
MAX_ENLARGEMENT = 5
"""DETR needs frames enlarged: it finds no car in 480 rows as they are. Beyond this it gets only more blur to read."""


@dataclass(frozen=True, kw_only=True)
class DetectorConfig(Compute):
    detector: str = DEFAULT_DETECTOR
    """Finds the vehicles: a transformers detector, or YOLO weights such as yolo26x.pt."""
    detector_threshold: float = 0.7
    """The confidence from which a detection counts."""
    fps: float | None = None
    """The frame rate of folders of frames. By default it is that of a video of as many frames."""
    align: Align = "auto"
    """Pair frames by their time or their number. auto goes by time, and asks if equal counts last unequally long."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.detector_threshold < 1:
            raise UserError(f"detector_threshold is {self.detector_threshold}; use a confidence from 0 to below 1.")
        if self.fps is not None and not 0 < self.fps < float("inf"):
            raise UserError(f"fps is {self.fps}; give frames per second, above 0.")

    def aligned(self, videos: Sequence[str | Path]) -> Aligned:
        return Aligned.open(videos, self.fps, self.align)

    def load_detector(self) -> Detector:
        return load_detector(self.detector, self.detector_threshold, self.torch_device, self.dtype)


def load_detector(name: str, threshold: float, device: torch.device, dtype: torch.dtype = torch.float32) -> Detector:
    detect = load_scoring_detector(name, threshold, device, dtype)
    return lambda frames: [found[:, :4] for found in detect(frames)]


def load_scoring_detector(name: str, threshold: float, device: torch.device, dtype: torch.dtype) -> Detector:
    """Its boxes have their confidence as a fifth column.

    A `.pt` or `.yaml` name loads through ultralytics, and any other through transformers, which runs in `dtype`.
    """
    require_detector(name)
    if Path(name).suffix in YOLO_SUFFIXES:
        fix = "Give the path of YOLO weights that hold only ultralytics' own classes, or choose another detector."
        with reading(f"the detector {name}", fix, TypeError, RuntimeError, UnpicklingError):
            return _ultralytics(name, threshold, device)
    with loading_model(name):
        return _transformers(name, threshold, device, dtype)


def require_detector(name: str) -> None:
    """Refuse a detector that cannot be had, without loading it. ultralytics fetches its own weights by bare name."""
    path = Path(name)
    if path.suffix not in YOLO_SUFFIXES:
        if not path.is_dir():
            require_hub_file(name, "config.json")
        return
    require_extra("yolo", name)
    if path.name != name and not path.is_file():
        raise UserError(f"the detector {name} does not exist; check the path.")


def _transformers(name: str, threshold: float, device: torch.device, dtype: torch.dtype) -> Detector:
    with importing():
        from transformers import AutoImageProcessor, AutoModelForObjectDetection
        from transformers.utils import logging

    logging.disable_progress_bar()
    processor = AutoImageProcessor.from_pretrained(name)
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # DETR's checkpoint has unused counters, which fill a screen
    try:
        model, loaded = AutoModelForObjectDetection.from_pretrained(name, output_loading_info=True)
    finally:
        logging.set_verbosity(verbosity)
    if loaded["missing_keys"]:
        raise UserError(f"{name} lacks a detector's weights; choose one trained on COCO, such as {DEFAULT_DETECTOR}.")
    model = model.to(device, memory_format=torch.channels_last).eval()
    wanted = torch.tensor(_vehicle_classes(name, model.config.id2label), device=device)

    @torch.no_grad()
    def detect_one(frame: Tensor) -> Tensor:
        size = {key: side for key, side in dict(processor.size).items() if side}
        if "shortest_edge" in size:
            size["shortest_edge"] = min(size["shortest_edge"], MAX_ENLARGEMENT * min(frame.shape[:2]))
        inputs = processor(images=frame.permute(2, 0, 1).cpu(), size=size, return_tensors="pt").to(device)
        with torch.autocast(device.type, torch.bfloat16, dtype == torch.bfloat16):
            outputs = model(**inputs)
        outputs.logits, outputs.pred_boxes = outputs.logits.float(), outputs.pred_boxes.float()
        (found,) = processor.post_process_object_detection(outputs, threshold, [frame.shape[:2]])
        return torch.cat([found["boxes"], found["scores"][:, None]], dim=1)[torch.isin(found["labels"], wanted)].cpu()

    return lambda frames: [detect_one(frame) for frame in frames]


def _ultralytics(name: str, threshold: float, device: torch.device) -> Detector:
    # Unless told before its import, it looks up hosts, sends analytics, installs packages and unpickles anything.
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", ULTRALYTICS_SAFE_LOAD="1")
    threads = torch.get_num_threads()
    from ultralytics import YOLO

    model = YOLO(name, task="detect")
    # A model built from a .yaml is untrained, and its classes have no names or meaning.
    wanted = None if name.endswith(".yaml") else _vehicle_classes(name, model.names)

    def detect(frames: Tensor) -> list[Tensor]:
        # Arrays must be BGR. One frame a call, since a wall-clock limit can leave late images of a batch empty.
        options = {"conf": threshold, "classes": wanted, "device": device, "verbose": False}
        boxes = [model.predict(frame, **options)[0].boxes.data[:, :5].cpu() for frame in frames.flip(-1).cpu().numpy()]
        torch.set_num_threads(threads)  # it resets them
        return boxes

    torch.set_num_threads(threads)
    return detect


def _vehicle_classes(name: str, labels: dict[int, str]) -> list[int]:
    classes = [index for index, label in labels.items() if label.lower() in VEHICLE_CLASSES]
    if not classes:
        raise UserError(f"the detector {name} has no class named car, bus or truck; choose one trained on COCO.")
    return classes
