"""The files of a Hugging Face model, in a folder or on the Hub."""

import json
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from mass.errors import UserError
from mass.interop.pickles import load_tensors
from mass.text.hub import locate
from mass.text.json_values import read_json
from mass.text.published import CONFIG_FILE

WEIGHTS_FILE = "model.safetensors"
_WEIGHT_FORMATS = (WEIGHTS_FILE, "pytorch_model.bin")


def write_json(path: Path, fields: dict[str, Any]) -> None:
    path.write_text(json.dumps(fields, indent=2, ensure_ascii=False) + "\n", "utf-8")


def read_weights(source: str | Path) -> dict[str, Tensor]:
    """Downloads only the first format that the model has. The tensors are mapped, not copied."""
    for whole in _WEIGHT_FORMATS:
        index = f"{whole}.index.json"
        folder = locate(source, [whole, index, CONFIG_FILE])  # the library warns if it finds none of the files
        if (folder / whole).is_file():
            return _read_file(folder / whole)
        if (folder / index).is_file():
            shards = sorted(set(read_json(folder / index).get("weight_map", {}).values()))
            if not shards or any(Path(shard).name != shard for shard in shards):
                raise UserError(f"{folder / index} must name files in its own folder; found {shards}.")
            folder = locate(source, shards)
            return {name: tensor for shard in shards for name, tensor in _read_file(folder / shard).items()}
    raise UserError(f"{source} holds no weights: it has neither {' nor '.join(_WEIGHT_FORMATS)}.")


def _read_file(path: Path) -> dict[str, Tensor]:
    if path.suffix != ".safetensors":
        return load_tensors(path, "The model's weights")
    try:
        return safetensors.torch.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise UserError(f"{path} is missing or damaged ({error}). Download it again.") from None
