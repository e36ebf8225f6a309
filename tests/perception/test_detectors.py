import pytest
import torch

from reindrive.config.errors import UserError
from reindrive.media import fit_image, read_image
from reindrive.perception.detectors import load_detector

CPU = torch.device("cpu")


def test_a_transformers_detector_finds_both_near_cars_in_real_footage(data):
    frame = fit_image(read_image(data / "dashcam/stills/test1.jpg"), 360, 640)
    (boxes,) = load_detector("facebook/detr-resnet-50", 0.5, CPU)(frame[None])
    large = boxes[boxes[:, 2] - boxes[:, 0] > 50]
    centres = ((large[:, :2] + large[:, 2:]) / 2)[large[:, 0].argsort()]
    torch.testing.assert_close(centres, torch.tensor([[440.0, 226], [580, 226]]), atol=10, rtol=0)


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_yolo_weights_are_loaded_without_running_their_pickle(tmp_path):
    torch.save({"model": Payload(tmp_path / "ran")}, tmp_path / "custom.pt")
    with pytest.raises(UserError, match=r"custom\.pt"):
        load_detector(str(tmp_path / "custom.pt"), 0.5, CPU)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("first_class", "found"), [("car", True), ("person", False)])
def test_yolo_weights_load_and_only_vehicle_classes_count(tmp_path, first_class, found):
    """Untrained scores all tie, so every box is of the first class."""
    load_detector("yolo26n.yaml", 0.5, CPU)  # imports ultralytics with its network access off
    from ultralytics import YOLO

    model = YOLO("yolo26n.yaml")
    model.model.names = dict(enumerate([first_class, *["truck"] * 79]))
    torch.save({"model": model.model, "train_args": {}}, tmp_path / "named.pt")
    (boxes,) = load_detector(str(tmp_path / "named.pt"), 1e-6, CPU)(torch.zeros(1, 64, 112, 3, dtype=torch.uint8))
    assert bool(len(boxes)) == found
