"""The weights of this plugin's model, from a checkpoint of fairseq-train or from a model folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from mass.errors import UserError
from mass.inference.folder import StoredModel
from mass.interop.original import is_original
from mass.interop.pickles import load_pickle
from mass.interop.summarizer import is_summarizer
from mass.spec import ModelSpec
from mass.store.folder import DataFolder

PREFIX = "network."  # of the keys in fairseq's checkpoints


@dataclass(frozen=True)
class Checkpoint:
    spec: ModelSpec
    weights: dict[str, Tensor]  # named as in Network

    @classmethod
    def read(cls, path: Path, flag: str, data: DataFolder | None = None) -> "Checkpoint":
        """`flag` is how the user named the path. A model folder's tokenizers must agree with those of `data`."""
        if not path.is_dir():
            return cls.of(load_pickle(path, flag), path, flag)
        return cls._of_model(StoredModel.read(path), data)

    @classmethod
    def _of_model(cls, model: StoredModel, data: DataFolder | None) -> "Checkpoint":
        if data:
            model.check_tokenizers(data)
        return cls(model.spec, dict(model.weights))

    @classmethod
    def of(cls, state: Any, path: Path, flag: str) -> "Checkpoint":
        """From the contents of the file at `path`."""
        if is_original(state) or is_summarizer(state):
            raise UserError(
                f"{flag}: {path} is from the original MASS. Convert it with "
                f"`mass convert {path} --dicts DATA --to mass --out MODEL`, and name MODEL instead."
            )
        try:
            fields, weights = state["cfg"]["model"].mass_spec, state["model"]
        except (KeyError, TypeError, AttributeError, IndexError):
            raise UserError(f"{flag}: {path} was not written by fairseq-train with a model of this plugin.") from None
        return cls(ModelSpec.from_dict(fields), {key.removeprefix(PREFIX): value for key, value in weights.items()})
