"""Reading a file that fairseq saved, with torch's safe loader and without fairseq."""

import pickle
import re
import struct
import warnings
from pathlib import Path
from typing import Any

import torch

from _mass_shim import allow_plain_types
from mass.errors import UserError
from mass.interop.old_pickles import load_old_pickle


class _Meter:
    """Stands in for the statistics that fairseq 0.7 stored as objects. Nothing reads them."""


_METERS: list[Any] = [(_Meter, f"fairseq.meters.{kind}Meter") for kind in ("Average", "Stopwatch", "Time")]

_DAMAGE = (
    *(pickle.UnpicklingError, struct.error, RuntimeError, EOFError, OSError),
    *(LookupError, ValueError, TypeError, AttributeError),
)


def load_pickle(path: Path, flag: str) -> Any:
    """Tensors are mapped where the format allows, so looking at the rest is cheap. `flag` is what named the file."""
    if not path.is_file():
        raise UserError(f"{flag}: the checkpoint {path} does not exist.")
    allow_plain_types()
    with path.open("rb") as file:
        is_zip = file.read(2) == b"PK"
    try:
        with torch.serialization.safe_globals(_METERS), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the pickle protocol of a file that is refused anyway
            return torch.load(path, "cpu", weights_only=True, mmap=True) if is_zip else load_old_pickle(path)
    except _DAMAGE as error:
        if unknown := re.search(r"GLOBAL ([\w.]+) ", str(error)):
            raise UserError(f"{flag}: {path} holds {unknown[1]}, which is unsafe to load.") from None
        raise UserError(f"{flag}: {path} is damaged or is no checkpoint.") from None


def load_tensors(path: Path, flag: str) -> dict[str, torch.Tensor]:
    """A file that holds a bare state dict."""
    state = load_pickle(path, flag)
    if not isinstance(state, dict) or not all(isinstance(value, torch.Tensor) for value in state.values()):
        raise UserError(f"{flag}: {path} holds something other than tensors by name.")
    return state
