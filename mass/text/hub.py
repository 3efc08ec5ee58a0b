"""A published model's files: in a local folder, or downloaded from the Hugging Face Hub by name."""

import logging
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from mass.errors import UserError

_HUB_NAME = re.compile(r"(?P<name>\w[\w.-]*(/\w[\w.-]*)?)(@(?P<revision>\w[\w./+-]*))?", re.ASCII)
_FILE_SUFFIXES = (".txt", ".json", ".pt", ".bin", ".safetensors")
_TOKEN_ADVICE = "set HF_TOKEN to an access token or run `hf auth login`"
_QUIET_SECONDS = 2.0  # files that are cached take less


def locate(source: str | Path, files: Sequence[str]) -> Path:
    """Return the directory `source`, or download `files` (patterns) of the model `NAME[@REVISION]` into the cache."""
    path = Path(source)
    if path.is_dir():
        return path
    if path.exists():
        raise UserError(f"{source} is a file. Give the model's directory, or its name on Hugging Face.")
    # A mistyped path should not wait for the network.
    match = _HUB_NAME.fullmatch(path.as_posix())
    if not match or match["name"].endswith(_FILE_SUFFIXES):
        raise UserError(f"{source} does not exist.")
    if Path(top := match["name"].partition("/")[0]).exists():
        raise UserError(f"{source} does not exist. It is taken for a path, not a Hugging Face name, as {top} is here.")

    from huggingface_hub import snapshot_download

    logging.getLogger("httpx2").setLevel(logging.WARNING)  # under fairseq's logging it would report every request
    try:
        snapshot = snapshot_download(
            match["name"],
            revision=match["revision"],
            allow_patterns=list(files),
            max_workers=1,  # with several, a large HF_HUB_ETAG_TIMEOUT raises OverflowError in the HTTP client
            tqdm_class=_get_delayed_progress_bar(),
        )
    except Exception as error:  # the library passes on the errors of its HTTP client, which differs between versions
        raise UserError(_describe_download_error(source, match["name"], error)) from None
    return Path(snapshot)


def _describe_download_error(source: str | Path, name: str, error: Exception) -> str:
    """Return the library's own message, and the remedy for a gated or private model."""
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    reason = " ".join(str(error).split()) or type(error).__name__
    message = f"{source} is not a local path, and its download from Hugging Face failed: {reason}"
    if isinstance(error, GatedRepoError):
        return f"{message}\nThe model is gated. Request access at https://huggingface.co/{name}, then {_TOKEN_ADVICE}."
    if isinstance(error, RepositoryNotFoundError):
        return f"{message}\nCheck the name. For a private model, {_TOKEN_ADVICE}."
    return message


@cache
def _get_delayed_progress_bar() -> type[Any]:
    """The library would draw its bars even when there is nothing to download."""
    from huggingface_hub.utils.tqdm import tqdm

    class DelayedProgressBar(tqdm):
        def __init__(self, *args: Any, disable: bool | None = None, **options: Any) -> None:
            super().__init__(*args, disable=disable, **options | {"delay": _QUIET_SECONDS})  # None: only on a terminal

        def display(self, *args: Any, **options: Any) -> bool:
            """`delay` alone does not hold back a `refresh`."""
            return self.format_dict["elapsed"] >= _QUIET_SECONDS and super().display(*args, **options)

    return DelayedProgressBar
