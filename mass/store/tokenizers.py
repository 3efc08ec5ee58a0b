"""A tokenizer on disk: settings, and the files beside them that they name."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mass.errors import UserError
from mass.store.atomic import write_file
from mass.text.tokenizer import tokenizer_files


def read_tokenizer_files(tokenizers: Iterable[Mapping[str, Any]], directory: Path) -> dict[str, bytes]:
    """Return the content of each file that `tokenizers` name, by file name."""
    names = sorted({name for settings in tokenizers for name in tokenizer_files(settings)})
    for name in names:
        if Path(name).name != name:
            raise UserError(f"A tokenizer of {directory} names a file outside its folder: {name}.")
    return {name: (directory / name).read_bytes() for name in names}


def copy_tokenizer_files(tokenizers: Iterable[Mapping[str, Any]], source: Path, destination: Path) -> None:
    for name, content in read_tokenizer_files(tokenizers, source).items():
        write_file(destination / name, content)


def tokenizer_identity(settings: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Equal for equal tokenizers, whatever their files are called."""
    return {**settings, "model": [(folder / name).read_bytes() for name in tokenizer_files(settings)]}
