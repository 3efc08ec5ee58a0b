"""One writer at a time in a folder."""

import fcntl
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import fstat
from os.path import samestat
from pathlib import Path
from typing import IO

from mass.errors import UserError

logger = logging.getLogger(__name__)

LOCK_FILE = ".lock"  # outlasts its holder only after a kill


@contextmanager
def locked(folder: Path, refusal: str) -> Iterator[None]:
    """Makes the folder. The system releases the lock however the process ends, and forked workers do not share it."""
    path = folder / LOCK_FILE
    while True:
        folder.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            _acquire(file, refusal)
            if _is_at(file, path):  # or else its last holder has just removed it
                try:
                    yield
                finally:
                    path.unlink(missing_ok=True)
                return


def _acquire(file: IO[str], refusal: str) -> None:
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        raise UserError(refusal) from None
    except OSError as error:  # some clusters mount their disks without locks
        logger.warning(f"{file.name} cannot be locked ({error.strerror}), so a second writer would go unnoticed")


def _is_at(file: IO[str], path: Path) -> bool:
    with suppress(FileNotFoundError):
        return samestat(fstat(file.fileno()), path.stat())
    return False
