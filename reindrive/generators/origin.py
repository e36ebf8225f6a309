"""What an adapter was trained with. On another model of the same shape it would load, and give a wrong video."""

from dataclasses import asdict, dataclass
from pathlib import Path

from reindrive.config.errors import UserError, reading
from reindrive.config.files import digest_of, portable_name, read_manifest, write_manifest
from reindrive.scene import Clip

FILE = "origin.json"


@dataclass(frozen=True)
class Origin:
    model: str
    digest: str | None
    """Of the model's weights; None for a hub id."""
    clip: Clip
    solver_steps: int | None

    @staticmethod
    def of(model: str, clip: Clip, solver_steps: int | None = None) -> "Origin":
        return Origin(portable_name(model, "models"), _digest(model), clip, solver_steps)

    @staticmethod
    def beside(adapter: Path) -> "Origin | None":
        """None for an adapter that was trained elsewhere."""
        path = adapter.with_name(FILE)
        if not path.is_file():
            return None
        with reading(path, "Delete it, and give --model and the clip's size.", TypeError):
            stored = read_manifest(adapter.parent, "origin")
            return Origin(clip=Clip(**stored.pop("clip")), **stored)

    def save(self, folder: Path) -> None:
        write_manifest(folder, "origin", asdict(self))

    def require_same_weights(self, model: str) -> None:
        if self.digest and _digest(model) not in (None, self.digest):
            raise UserError(
                f"the adapter was trained on {self.model}, and {model} holds other weights. Give --model the "
                f"model that it was trained on, or delete the adapter's {FILE} to apply it regardless."
            )


def _digest(model: str) -> str | None:
    return digest_of(model) if Path(model).is_dir() else None
