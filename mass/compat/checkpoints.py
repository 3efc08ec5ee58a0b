"""Checkpoints that appear whole, and belong to one run at a time."""

import contextlib
import errno
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from fairseq import checkpoint_utils
from fairseq.file_io import PathManager

from mass.errors import UserError
from mass.store.atomic import clear_partial_files, replace_file
from mass.store.lock import locked

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def save_atomically() -> None:
    """fairseq retries a failed write at the end of the broken file, and copies over `_best` and `_last` in place."""
    save_other, copy_other = checkpoint_utils.torch_persistent_save, PathManager.copy

    def save(state: Any, filename: str, async_write: bool = False) -> None:
        if async_write or not PathManager.supports_rename(filename):
            save_other(state, filename, async_write)
        else:
            replace_file(Path(filename), partial(_write, state))

    def copy(src_path: str, dst_path: str, overwrite: bool = False) -> bool:
        if not overwrite or not Path(src_path).is_file():
            return copy_other(src_path, dst_path, overwrite)
        # With a hard link, `cp older.pt checkpoint_last.pt` would change `checkpoint_best.pt` too.
        replace_file(Path(dst_path), partial(shutil.copyfile, src_path))
        return True

    checkpoint_utils.torch_persistent_save, PathManager.copy = save, staticmethod(copy)


@contextlib.contextmanager
def training_in(folder: Path) -> Iterator[None]:
    with locked(folder, f"Another run is training in {folder}. Wait for it, or name a new --save-dir."):
        clear_partial_files(folder)
        yield


@contextlib.contextmanager
def explaining_a_full_disk(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise UserError(
            f"Could not write {error.filename or f'in {folder}'}: {error.strerror}. The checkpoints saved so far are "
            "untouched. Make room, and the same command resumes."
        ) from None


def _write(state: Any, path: Path) -> None:
    with path.open("wb") as file:
        try:
            torch.save(state, file)
        except RuntimeError as error:  # torch trips over its own half-written archive, which hides the cause
            raise error.__context__ if isinstance(error.__context__, OSError) else error from None
