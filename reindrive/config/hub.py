"""Whether a model can be had, asked before anything large is fetched."""

from reindrive.config.errors import loading_model


def require_hub_file(repository: str, file: str) -> None:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    with loading_model(repository):
        if not isinstance(try_to_load_from_cache(repository, file), str):
            hf_hub_download(repository, file, dry_run=True)
