"""A folder appears whole or not at all, and never at the cost of the user's files."""

import os
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mass.errors import UserError
from mass.store.lock import locked


def is_vacant(out: Path) -> bool:
    """Whether `--out` is absent or empty. Refuses a place that a rename cannot take."""
    if not out.exists():
        return True
    if not out.is_dir():
        raise UserError(f"--out {out} is a file. Name a new folder.")
    place = out.resolve()
    if Path.cwd().is_relative_to(place) or os.path.ismount(place):
        raise UserError(f"--out {out} is in use as a working folder or mount point. Name a new folder inside it.")
    return not any(out.iterdir())


def scratch_folder(out: Path) -> Path:
    return out.with_name(f".{out.name}.staging")


@contextmanager
def staged_folder(out: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """An empty folder that becomes `out` if the block succeeds, and is removed otherwise."""
    out = out.resolve()  # through a link, so that the link stays
    scratch = scratch_folder(out)
    new, old = scratch / "new", scratch / "old"

    def clear() -> None:
        if old.exists() and new.exists() and not out.exists():  # stopped between the two renames
            old.rename(out)
        for folder in (old, new):
            shutil.rmtree(folder, ignore_errors=True)

    try:
        with _terminate_by_exception(), locked(scratch, f"Another command is writing {out}. Wait for it."):
            try:
                clear()  # what a kill has left
                new.mkdir()
                yield new
                if overwrite and out.exists():
                    out.rename(old)
                new.rename(out)  # fails if someone has filled `out` in the meantime
            finally:
                clear()
    finally:
        with suppress(OSError):  # another command is using it
            scratch.rmdir()


@contextmanager
def _terminate_by_exception() -> Iterator[None]:
    """By default SIGTERM ends Python without running any clean-up."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
