"""Vehicle detectors. Each takes uint8 frames [T, H, W, 3] and returns, per frame, boxes [n, 4] in pixels."""

import os
from collections.abc import Callable
from pathlib import Path
from pickle import UnpicklingError

import torch
from torch import Tensor

from reindrive.config.errors import UserError, loading_model, reading

Detector = Callable[[Tensor], list[Tensor]]
VEHICLE_CLASSES = frozenset({"car", "bus", "truck"})


def load_detector(name: str, threshold: float, device: torch.device) -> Detector:
    """A `.pt` or `.yaml` name loads through ultralytics, and any other through transformers."""
    if Path(name).suffix in (".pt", ".yaml"):
        fix = "Give --reward.units the path of YOLO weights that hold only ultralytics' own classes, or use `scene`."
        with reading(f"the detector {name}", fix, TypeError, RuntimeError, UnpicklingError):
            return _ultralytics(name, threshold, device)
    with loading_model(name):
        return _transformers(name, threshold, device)


def _transformers(name: str, threshold: float, device: torch.device) -> Detector:
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    # The processor's default upscale stays: without it, DETR finds no car in a 480-row frame.
    processor = AutoImageProcessor.from_pretrained(name)
    model = AutoModelForObjectDetection.from_pretrained(name).to(device).eval()
    wanted = torch.tensor(_vehicle_classes(name, model.config.id2label), device=device)

    @torch.no_grad()
    def detect_one(frame: Tensor) -> Tensor:
        outputs = model(**processor(images=frame.permute(2, 0, 1).cpu(), return_tensors="pt").to(device))
        (found,) = processor.post_process_object_detection(outputs, threshold, [frame.shape[:2]])
        return found["boxes"][torch.isin(found["labels"], wanted)].cpu()

    return lambda frames: [detect_one(frame) for frame in frames]


def _ultralytics(name: str, threshold: float, device: torch.device) -> Detector:
    # Unless told before its import, it looks up hosts, sends analytics, installs packages and unpickles anything.
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", ULTRALYTICS_SAFE_LOAD="1")
    threads = torch.get_num_threads()
    try:
        from ultralytics import YOLO
    except ModuleNotFoundError as error:
        raise UserError(f"{name} needs ultralytics (AGPL-3.0); in the checkout, run: pip install '.[yolo]'") from error
    model = YOLO(name, task="detect")
    # A model built from a .yaml is untrained, and its classes have no names or meaning.
    wanted = None if name.endswith(".yaml") else _vehicle_classes(name, model.names)

    def detect(frames: Tensor) -> list[Tensor]:
        # Arrays must be BGR. One frame a call, since a wall-clock limit can leave late images of a batch empty.
        options = {"conf": threshold, "classes": wanted, "device": device, "verbose": False}
        boxes = [model.predict(frame, **options)[0].boxes.xyxy.cpu() for frame in frames.flip(-1).cpu().numpy()]
        torch.set_num_threads(threads)  # it resets them
        return boxes

    torch.set_num_threads(threads)
    return detect


def _vehicle_classes(name: str, labels: dict[int, str]) -> list[int]:
    classes = [index for index, label in labels.items() if label.lower() in VEHICLE_CLASSES]
    if not classes:
        raise UserError(f"the detector {name} has no class named car, bus or truck; choose one trained on COCO.")
    return classes
