"""A surround-view model's `surround.json`: its method, its backbone and what it was trained on."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal, get_args

from reindrive.config.errors import UserError, reading, unknown
from reindrive.config.files import digest_of, find_weights, portable_name, read_manifest, write_manifest
from reindrive.scene import Clip

KIND, WEIGHTS_FILE = "surround", "surround.safetensors"
MAX_SOLVER_STEPS, MAX_GUIDANCE = 200, 30
Method = Literal["panacea", "frozendrive"]
Stage = Literal["image", "video", "single"]


@dataclass(frozen=True, kw_only=True)
class Card:
    method: Method
    backbone: str
    """A folder or hub id. The model's own folder holds only what was trained."""
    backbone_digest: str | None
    """None for a hub id."""
    clip: Clip
    yaws_deg: tuple[float, ...]
    """Of the cameras that it was trained on, which FrozenDrive's view index counts."""
    stage: Stage = "image"
    cross_view: bool = True
    tuned_backbone: bool = False
    without: tuple[str, ...] = ()
    """What its layouts never showed."""
    guidance: float = 2.0
    solver_steps: int = 25

    def __post_init__(self) -> None:
        for name, choices in (("method", get_args(Method)), ("stage", get_args(Stage))):
            if getattr(self, name) not in choices:
                raise ValueError(unknown(name, str(getattr(self, name)), choices))
        require_sampling(self.solver_steps, self.guidance)

    @staticmethod
    def read(folder: Path) -> "Card":
        stored = read_manifest(folder, KIND)
        with reading(folder / f"{KIND}.json", "Restore it, or train the model again.", TypeError):
            stored |= {key: tuple(stored[key]) for key in ("yaws_deg", "without")}
            stored["clip"] = Clip(**stored["clip"])
            card = Card(**stored)
        if not (folder / WEIGHTS_FILE).is_file():
            raise UserError(f"{folder} has no {WEIGHTS_FILE}; copy the model's whole folder.")
        return replace(card, backbone=find_weights(card.backbone, "models"))

    def write(self, folder: Path) -> None:
        write_manifest(folder, KIND, asdict(replace(self, backbone=portable_name(self.backbone, "models"))))

    def require_backbone(self, folder: Path) -> None:
        """On other weights of the same shape the model would load, and draw nonsense."""
        if self.backbone_digest and backbone_digest(self.backbone) != self.backbone_digest:
            raise UserError(
                f"{folder} was trained on the backbone {self.backbone}, which is gone or now holds other weights. "
                f"Restore it, or give its new place as `backbone` in {KIND}.json."
            )

    @property
    def needs(self) -> tuple[str, ...]:
        """What a log must hold, besides its cameras."""
        wanted = ("boxes", "map", *(("lidar",) if self.method == "frozendrive" else ()))
        return tuple(name for name in wanted if name not in self.without)


def require_sampling(solver_steps: int, guidance: float) -> None:
    for name, value, most in (("solver_steps", solver_steps, MAX_SOLVER_STEPS), ("guidance", guidance, MAX_GUIDANCE)):
        if not 1 <= value <= most:
            raise UserError(f"{name} is {value:g}; use from 1 to {most}.")


def backbone_digest(backbone: str) -> str | None:
    return digest_of(backbone) if Path(backbone).is_dir() else None


def find_surround(name: str | None) -> Path | None:
    """The folder of a surround-view model, from a bundled name, its folder or its run's; None for any other model."""
    source = Path(find_weights(name, "models")) if name else None
    folders = (source, source / "model") if source else ()
    return next((folder.resolve() for folder in folders if (folder / f"{KIND}.json").is_file()), None)


def refuse_surround(name: str | None) -> None:
    """For the commands that work on Wan-VACE alone."""
    if find_surround(name):
        raise UserError(
            f"model '{name}' is a surround-view model, which only sft, preview, generate and evaluate take; here use "
            "nano or another Wan-VACE model."
        )
