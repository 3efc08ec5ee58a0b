"""Tables from our parameter names to another program's, which are read in both directions.

A table's key is one of our modules or tensors, with `encoder` or `decoder` for the stack and `{}` for a layer's number.
Its value is their name for it or, where we fuse several projections into one matrix, their names in order.
"""

import re
from collections.abc import Mapping, MutableMapping, Sequence

import torch
from torch import Tensor

from mass.errors import UserError
from mass.nn.weights import blank_network
from mass.spec import ModelSpec

Names = Mapping[str, str | tuple[str, ...]]

_STACK = re.compile(r"^(encoder|decoder)s\.[^.]+")
_LAYER = re.compile(r"(?<=\.body\.layers\.)\d+")


def layer_names(stack: str, theirs: str, names: Names) -> Names:
    """From names within one layer. `theirs` is the path to that layer."""
    return {
        f"{stack}.body.layers.{{}}.{ours}": tuple(f"{theirs}.{part}" for part in _parts(parts))
        for ours, parts in names.items()
    }


def shapes_of(spec: ModelSpec) -> dict[str, torch.Size]:
    """Of our tensors, by name."""
    return {name: tensor.shape for name, tensor in blank_network(spec).state_dict().items()}


def role_of(name: str) -> str:
    """`encoders.en.body.norm.bias` -> `encoder.body.norm.bias`."""
    return _STACK.sub(r"\1", name)


def their_names(table: Names, name: str) -> list[str]:
    """For one of our tensors. Empty if the table has no place for it."""
    layer = _LAYER.search(name)
    key = _LAYER.sub("{}", role_of(name))
    module, _, leaf = key.rpartition(".")
    parts = _parts(table[key]) if key in table else [f"{part}.{leaf}" for part in _parts(table.get(module, ()))]
    return [part.format(layer and layer[0]) for part in parts]


def take(tensors: MutableMapping[str, Tensor], names: Sequence[str], shape: Sequence[int], origin: str) -> Tensor:
    """Remove the named tensors, and join their rows into one of `shape`. `origin` names the file in messages."""
    expected = [shape[0] // len(names), *shape[1:]]
    for name in names:
        if name not in tensors:
            raise UserError(f"{origin} lacks the tensor {name}.")
        if (found := list(tensors[name].shape)) != expected:
            raise UserError(f"{origin} has {name} of shape {found}, but its configuration implies {expected}.")
    parts = [tensors.pop(name) for name in names]
    return (torch.cat(parts) if len(parts) > 1 else parts[0]).float()


def with_modern_norms(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A norm's weight and bias were once called gamma and beta."""
    return {re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name)): value for name, value in tensors.items()}


def _parts(names: str | tuple[str, ...]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names
