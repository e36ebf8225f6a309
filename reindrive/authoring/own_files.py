"""Files that a command replaces only while nobody has changed them. Each ends in a line with its own checksum."""

from pathlib import Path

from reindrive.config.errors import UserError, reading
from reindrive.config.files import staged
from reindrive.config.seeds import digest

MARK = "Written by reindrive, which replaces it only while it is unchanged:"
COMMENTS = {".xosc": "<!-- {} -->\n"}
"""Any other file takes YAML's form. A PNG ends before it."""


def write_own(path: Path, content: bytes) -> None:
    with staged(path) as new:
        new.write_bytes(_marked(path, content.removesuffix(b"\n")))


def require_own(path: Path, overwrite: bool) -> None:
    """Refuse a file that somebody else has written or changed."""
    if overwrite or not path.exists():
        return
    with reading(path, "Choose another --output."):
        content = path.read_bytes().replace(b"\r", b"")
    if content != _marked(path, content.removesuffix(b"\n").rpartition(b"\n")[0]):
        raise UserError(
            f"{path} exists, and is not as this command left it; choose another --output, or add --overwrite true."
        )


def _marked(path: Path, content: bytes) -> bytes:
    checksum = digest(content.replace(b"\r", b""))  # git may change the ends of lines
    return content + b"\n" + COMMENTS.get(path.suffix, "# {}\n").format(f"{MARK} {checksum}").encode()
