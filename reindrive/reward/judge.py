"""The judge: a shared timm backbone, and a head for which P(a beats b) + P(b beats a) = 1 by construction."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from reindrive.config.errors import UserError, loading_model, reading, require_at_least
from reindrive.config.files import find_weights, read_manifest, staged, write_manifest
from reindrive.config.hub import require_hub_file


@dataclass(frozen=True)
class Architecture:
    """The judge's networks."""

    backbone: str = "vit_small_patch14_dinov2.lvd142m"
    """Any timm model; `local-dir:FOLDER` loads a downloaded one."""
    pretrained: bool = True
    """Start from the backbone's published weights."""
    fine_tune: bool = False
    """Train the backbone too, and store it with the judge."""
    crop_px: int = 56
    """Crops are stretched to a square of this side, which for a ViT is a multiple of its patch size."""
    layers: tuple[int, ...] = (2, 5, 8)
    """Blocks whose mean patch token joins the CLS vector. Early ones keep the local damage that CLS discards."""
    spread: bool = False
    """Also read how much those blocks' patch tokens vary."""
    blocks: int | None = None
    """Stop a ViT after this many blocks, and take the CLS vector there. Fewer cost less."""
    hidden: int = 64
    """The width of the head."""

    def __post_init__(self) -> None:
        require_at_least(1, crop_px=self.crop_px, hidden=self.hidden)
        if self.blocks is not None and self.blocks <= max(self.layers, default=0):
            raise UserError(f"architecture.blocks is {self.blocks}; use more than the last of layers, {self.layers}.")

    @property
    def stores_backbone(self) -> bool:
        return self.fine_tune or not self.pretrained


class PairHead(nn.Module):
    """An MLP on concatenated features. Its first layer is split by half, so all pairs cost two products."""

    def __init__(self, features: int, hidden: int) -> None:
        super().__init__()
        self.mean, self.deviation = nn.Buffer(torch.zeros(features)), nn.Buffer(torch.ones(features))
        self.first, self.second = nn.Linear(features, hidden), nn.Linear(features, hidden, bias=False)
        self.rest = nn.Sequential(nn.GELU(), nn.Linear(hidden, 1, bias=False))

    def forward(self, features: Tensor) -> Tensor:
        """From [..., N, F] to logits [..., N, N] that row beats column: `(s(a, b) - s(b, a)) / 2`."""
        features = (features - self.mean) / self.deviation
        scores = self.rest(self.first(features)[..., :, None, :] + self.second(features)[..., None, :, :])[..., 0]
        return (scores - scores.mT) / 2

    @torch.no_grad()
    def cool(self, temperature: float) -> None:
        """Divide every logit by `temperature`."""
        self.rest.get_parameter("1.weight").div_(temperature)


class Judge(nn.Module):
    def __init__(self, architecture: Architecture, download: bool = True) -> None:
        """Without `download`, the backbone's weights are left for the caller to load."""
        super().__init__()
        self.architecture = architecture
        self.backbone = _backbone(architecture, architecture.pretrained and download)
        if architecture.blocks is not None:
            if not hasattr(self.backbone, "blocks"):
                raise UserError(f"{architecture.backbone} has no blocks to stop after; leave architecture.blocks out.")
            self.backbone.blocks = self.backbone.blocks[: architecture.blocks]
        self.backbone.requires_grad_(architecture.fine_tune).eval()
        with torch.no_grad():
            try:
                self.width = self.embed(torch.zeros(1, 3, architecture.crop_px, architecture.crop_px)).shape[1]
            except (AssertionError, RuntimeError) as error:
                raise UserError(
                    f"{architecture.backbone} does not fit the judge's crop_px or layers: {error}"
                ) from error
        self.head = PairHead(self.width, architecture.hidden)

    def embed(self, crops: Tensor) -> Tensor:
        """From [N, 3, side, side] in 0..1 to fp32 features [N, F]."""
        backbone, layers = self.backbone, list(self.architecture.layers)
        mean, deviation = (crops.new_tensor(backbone.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
        crops = (crops - mean) / deviation
        last, maps = backbone.forward_intermediates(crops, layers) if layers else (backbone.forward_features(crops), [])
        # Taken by position, since some ViTs, DINOv3 among them, pool to the patch mean by default.
        has_cls = getattr(backbone, "cls_token", None) is not None
        summary = last[:, 0] if has_cls else backbone.forward_head(last, pre_logits=True)
        spreads = [feature.float().std((2, 3), correction=0) for feature in maps] if self.architecture.spread else []
        return torch.cat([summary.float(), *(feature.float().mean((2, 3)) for feature in maps), *spreads], dim=1)

    def save(self, folder: Path, scores: dict[str, Any]) -> None:
        with staged(folder / "judge.safetensors") as new:
            save_file({name: value.cpu().contiguous() for name, value in self._stored().state_dict().items()}, new)
        write_manifest(folder, "judge", {"architecture": asdict(self.architecture), "scores": scores})

    @staticmethod
    def load(name: str) -> "Judge":
        folder = find_judge(name)
        architecture = _architecture(folder)
        judge = Judge(architecture, download=not architecture.stores_backbone)
        with reading(f"the judge {folder}", "Train it again.", SafetensorError, RuntimeError):
            judge._stored().load_state_dict(load_file(folder / "judge.safetensors"))
        return judge.requires_grad_(False).eval()

    def _stored(self) -> nn.Module:
        return self if self.architecture.stores_backbone else self.head


def find_judge(name: str) -> Path:
    folder = Path(find_weights(name, "judges"))
    if not (folder / "judge.json").is_file():
        raise UserError(
            f"judge '{name}' is not footage, nano or a folder with judge.json. `reindrive judge` trains one."
        )
    return folder.resolve()


def require_access(name: str) -> None:
    """Refuse a judge that is missing, or whose backbone is gated or out of reach, without loading either."""
    architecture = _architecture(find_judge(name))
    backbone = architecture.backbone.removeprefix("timm/")
    if architecture.stores_backbone or backbone.startswith("local-dir:"):
        return
    with loading_model(backbone, RuntimeError, AssertionError):
        published = None if ":" in backbone else timm.models.get_pretrained_cfg(backbone)
    if published and published.hf_hub_id:
        require_hub_file(published.hf_hub_id, published.hf_hub_filename or "model.safetensors")


def _architecture(folder: Path) -> Architecture:
    with reading(f"the judge {folder}", "Train it again.", TypeError):
        settings = read_manifest(folder, "judge")["architecture"]
        return Architecture(**settings | {"layers": tuple(settings["layers"])})


def _backbone(architecture: Architecture, pretrained: bool) -> Any:
    name = architecture.backbone.removeprefix("timm/")
    with loading_model(name if ":" in name else f"timm/{name}", RuntimeError):
        try:
            return timm.create_model(name, pretrained, num_classes=0, img_size=architecture.crop_px)
        except TypeError:  # convolutional networks take any size, and no img_size
            return timm.create_model(name, pretrained, num_classes=0)
