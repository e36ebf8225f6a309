"""Cached models load when the hub is out of reach, as they do under HF_HUB_OFFLINE=1."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

PATIENCE_S = 5


@contextmanager
def offline_if_unreachable(repository: str) -> Iterator[None]:
    """Left alone, the libraries wait and retry for each file that a model might have had, and some then fail."""
    from huggingface_hub import constants

    before = constants.HF_HUB_OFFLINE
    cached = Path(constants.HF_HUB_CACHE).glob("models--*")
    is_cached = f"models--{repository.replace('/', '--')}" in (folder.name for folder in cached)
    constants.HF_HUB_OFFLINE = before or (is_cached and not _answers(repository))
    try:
        yield
    finally:
        constants.HF_HUB_OFFLINE = before


@cache
def _answers(repository: str) -> bool:
    from huggingface_hub import get_hf_file_metadata, hf_hub_url
    from huggingface_hub.errors import HfHubHTTPError

    try:
        get_hf_file_metadata(hf_hub_url(repository, "config.json"), timeout=PATIENCE_S)
    except HfHubHTTPError as error:
        return bool(error.response.status_code < 500)
    except Exception:  # the hub's HTTP library, and so its errors, differ between the versions that we support
        return False
    return True
