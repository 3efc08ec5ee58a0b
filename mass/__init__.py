"""MASS pre-training, fine-tuning and translation as a fairseq plugin: `--user-dir mass`."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from os import PathLike

    from mass.inference.model import Model

    _Folder = str | PathLike[str]

__version__ = "0.5.0"


def load(path: "_Folder | list[_Folder]", device: str | None = None, precision: str = "auto") -> "Model":
    """A model folder, a Hugging Face name or folder, or the ensemble of a list. Needs torch, but not fairseq."""
    from os import fspath

    from mass.inference.hub import open_model
    from mass.inference.model import Model

    folders = path if isinstance(path, list | tuple) else [path]
    return Model([open_model(fspath(folder)) for folder in folders], device, precision)


def register() -> None:
    """Add this package's tasks, models and optimizers to fairseq. Safe to repeat."""
    import mass.plugin  # noqa: F401


# fairseq imports a user directory and expects that to be enough.
if "fairseq.tasks" in sys.modules:
    register()
