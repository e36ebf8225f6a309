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
