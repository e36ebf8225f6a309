"""The networks behind the metrics. Each knows whether it is the one that defines its metric, or a substitute."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2.functional import center_crop, normalize, resize

from reindrive.config.errors import UserError, loading_model, reading, unknown
from reindrive.config.extras import import_function, require_extra
from reindrive.metrics.agents import CONFIDENCE
from reindrive.metrics.frames import blend, sharpness
from reindrive.metrics.lanes import bright_ridges
from reindrive.perception.detectors import load_detector, require_detector

STANDARD_DETECTORS = {f"yolo11{size}.pt" for size in "nsmlx"}
CLIP = "vit_base_patch32_clip_quickgelu_224.openai"
MUSIQ_LONGER_SIDE_PX = 512
FRAMES_PER_PASS = 16
Function = Callable[..., Any]


@dataclass(frozen=True)
class NetworkChoices:
    """Each also takes `none`, or your own function as module:name. The defaults are small substitutes."""

    detector: str = "facebook/detr-resnet-50"
    """Finds vehicles. NTA-IoU is defined by YOLO11, such as yolo11x.pt; any other detector substitutes."""
    lanes: str = "ridges"
    """Finds lane lines. NTL-IoU is defined by TwinLiteNet, which you plug in; `ridges` is a filter."""
    distribution: str = "resnet18.a1_in1k"
    """Embeds frames for the Fréchet distance. FID is defined by `inception`; any timm model substitutes."""
    interpolator: str = "blend"
    """Rebuilds frames. Motion smoothness is defined by AMT-S, which you plug in; `blend` averages the neighbours."""
    consistency: str = "resnet18.a1_in1k"
    """Embeds frames to compare in time. Background consistency is defined by `clip`; any timm model substitutes."""
    quality: str = "sharpness"
    """Scores frames. Image quality is defined by `musiq`; `sharpness` is a filter."""


@dataclass(frozen=True)
class Network:
    name: str
    run: Function | None
    is_standard: bool = False
    why_missing: str = ""


def find_networks(choices: NetworkChoices) -> dict[str, Callable[[torch.device], Network]]:
    """A loader for each role, once every name has been checked."""
    return {column.name: _find(column.name, getattr(choices, column.name)) for column in fields(choices)}


def _find(role: str, name: str) -> Callable[[torch.device], Network]:
    option, word = f"networks.{role}", name.strip().lower()
    standard, filters = STANDARD.get(role, {}), FILTERS.get(role, {})
    if word == "none":
        return lambda _: Network(word, None, why_missing=f"{option} is none")
    if word in filters:
        return lambda _: Network(word, filters[word])
    if word in standard:
        return partial(_load, role, word, standard[word], True)
    if all(part.replace(".", "_").isidentifier() for part in name.partition(":")[::2]):
        function = import_function(name, option)
        return lambda _: Network(name, _checked(role, name, function), getattr(function, "is_standard", False) is True)
    if role == "detector":
        if name != NetworkChoices.detector:
            require_detector(name)
        return partial(
            _load, role, name, partial(load_detector, name, CONFIDENCE), Path(name).name in STANDARD_DETECTORS
        )
    takes_timm = role in ("distribution", "consistency")
    if takes_timm and (":" in name or timm.is_model(name.removeprefix("timm/"))):
        return partial(_load, role, name, partial(_timm, name.removeprefix("timm/")), False)
    others = " Or give a timm model or module:name." if takes_timm else " Or give module:name."
    raise UserError(unknown(option, name, [*standard, *filters, "none"]) + others)


def _load(
    role: str, name: str, build: Callable[[torch.device], Function], standard: bool, device: torch.device
) -> Network:
    """A network that the user asked for must load. A default that does not only costs its own metrics."""
    try:
        return Network(name, build(device), standard)
    except UserError as error:
        if name != getattr(NetworkChoices(), role):
            raise
        return Network(name, None, why_missing=str(error))


def _checked(role: str, name: str, function: Function) -> Function:
    """A plug-in whose tensors or arrays come back on the CPU, and are refused if a metric would misread them."""

    def run(frames: Tensor, *more: Tensor) -> Any:
        result, (meaning, fits) = function(frames, *more), RETURNS[role]
        with reading(f"what networks.{role} '{name}' returned", f"Return {meaning}.", TypeError, RuntimeError):
            if len(result) != len(frames):
                raise ValueError(f"it has {len(result)} rows for {len(frames)} frames")
            rows = [torch.as_tensor(row).cpu() for row in result]
            if odd := [row for row, frame in zip(rows, frames, strict=True) if not fits(row, frame)]:
                raise ValueError(f"a frame's part is {odd[0].dtype} of shape {list(odd[0].shape)}")
            return rows if role == "detector" else torch.stack(rows)

    return run


def _is_mask(values: Tensor) -> bool:
    return bool(((values == 0) | (values == 1) | (values == 255)).all())


def _in_passes(forward: Callable[[Tensor], Tensor], device: torch.device) -> Function:
    """Let a function of uint8 [N, 3, H, W] on the device take any number of frames."""
    return lambda frames: torch.cat(
        [forward(part.to(device).permute(0, 3, 1, 2)).float().cpu() for part in frames.split(FRAMES_PER_PASS)]
    )


def _timm(name: str, device: torch.device, head: bool = False) -> Function:
    """Pooled features. CLIP keeps its head, which is its projection, and sees the central square as in VBench."""
    with loading_model(name if ":" in name else f"timm/{name}", RuntimeError):
        network = timm.create_model(name, pretrained=True, num_classes=None if head else 0).to(device).eval()
    settings = network.pretrained_cfg
    size = list(settings["input_size"][1:])

    def forward(frames: Tensor) -> Tensor:
        resized = resize(frames, size[:1] if head else size, InterpolationMode.BICUBIC, antialias=not head)
        return network(normalize(center_crop(resized, size) / 255, settings["mean"], settings["std"]))

    return _in_passes(forward, device)


def _inception(device: torch.device) -> Function:
    require_extra("fid", "inception")
    from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

    with reading(
        "FID's Inception weights", "Check your connection, or copy them into torch's hub cache.", RuntimeError
    ):
        network = FeatureExtractorInceptionV3("inception-v3-compat", ["2048"]).to(device)
    return _in_passes(lambda frames: network(frames)[0], device)


def _musiq(device: torch.device) -> Function:
    require_extra("musiq", "musiq")
    import pyiqa

    with loading_model("musiq-spaq", RuntimeError):
        network = pyiqa.create_metric("musiq-spaq", device=device)

    def forward(frames: Tensor) -> Tensor:
        scale = min(MUSIQ_LONGER_SIDE_PX / max(frames.shape[2:]), 1)
        size = [int(scale * side) for side in frames.shape[2:]]
        return network(resize(frames / 255, size, antialias=False)).flatten() / 100

    return _in_passes(forward, device)


STANDARD: dict[str, dict[str, Callable[[torch.device], Function]]] = {
    "distribution": {"inception": _inception},
    "consistency": {"clip": partial(_timm, CLIP, head=True)},
    "quality": {"musiq": _musiq},
}
FILTERS: dict[str, dict[str, Function]] = {
    "lanes": {"ridges": bright_ridges},
    "interpolator": {"blend": blend},
    "quality": {"sharpness": sharpness},
}
RETURNS: dict[str, tuple[str, Callable[[Tensor, Tensor], bool]]] = {
    "detector": ("boxes [n, 4] for each frame", lambda boxes, _: not boxes.numel() or boxes.shape[1:] == (4,)),
    "lanes": ("a bool mask [T, H, W]", lambda mask, frame: mask.shape == frame.shape[:2] and _is_mask(mask)),
    "distribution": ("features [T, F]", lambda features, _: features.ndim == 1),
    "consistency": ("features [T, F]", lambda features, _: features.ndim == 1),
    "interpolator": ("frames [T, H, W, 3]", lambda between, frame: between.shape == frame.shape),
    "quality": ("scores [T]", lambda score, _: score.numel() == 1),
}
"""What each role's plug-in returns, and a test of the part that belongs to one frame."""
