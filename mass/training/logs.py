"""Routes a run's log: everything to `train.log`, and this package's messages and all warnings to the terminal."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tqdm import tqdm

LOG_FILE = "train.log"


@contextmanager
def log_to_directory(directory: Path, is_master: bool) -> Iterator[None]:
    """Only the master process writes the file. A message logged with `extra={"is_detail": True}` goes only there."""
    files = [_FileHandler(directory / LOG_FILE, encoding="utf-8")] if is_master else []
    layout, level = "%(asctime)s | %(levelname)s | %(name)s | %(message)s", logging.INFO if is_master else logging.ERROR
    logging.basicConfig(format=layout, level=level, handlers=[_TerminalHandler(), *files], force=True)
    logging.getLogger("mass").handlers, logging.getLogger("mass").propagate = [], True
    try:
        yield
    finally:
        for handler in files:
            logging.getLogger().removeHandler(handler)
            with suppress(OSError):  # a full disk
                handler.close()


class _TerminalHandler(logging.StreamHandler):
    def emit(self, record: logging.LogRecord) -> None:
        is_shown = record.name.startswith("mass.") and not getattr(record, "is_detail", False)
        if is_shown or record.levelno >= logging.WARNING:
            with tqdm.external_write_mode(file=sys.stderr):
                super().emit(record)

    def format(self, record: logging.LogRecord) -> str:
        return ("" if record.levelno == logging.INFO else f"{record.levelname.lower()}: ") + record.getMessage()


class _FileHandler(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802
        """On a full disk every line would print a traceback. The next save reports it once."""
