"""Replacing a file so that a kill, a power cut or a full disk leaves either the old one or the new one."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

_PARTIAL = ".{}.partial"


def write_file(path: Path, content: bytes) -> None:
    replace_file(path, lambda partial: partial.write_bytes(content))


def replace_file(path: Path, write: Callable[[Path], object]) -> None:
    with replacing(path) as partial:
        write(partial)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives the file to write, which takes the place of `path` if the block ends well."""
    partial = path.with_name(_PARTIAL.format(path.name))
    try:
        yield partial
        with partial.open("rb") as file:
            os.fsync(file)
        partial.replace(path)
    except OSError as error:
        if error.filename in (None, str(partial)):
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def clear_partial_files(folder: Path) -> None:
    """What kills have left. The caller must be the only writer in the folder."""
    for partial in folder.glob(_PARTIAL.format("*")):
        partial.unlink()
