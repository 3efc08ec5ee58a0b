"""Other programs keep absolute positions as a table, whichever of our kinds they are."""

import torch
from torch import Tensor

from mass.nn.embedding import sinusoids

_FIXED_KINDS = ("sinusoidal", "sinusoidal_original", "none")
_ROUNDING = 3e-4  # between sinusoids computed in fp32 and in fp64


def fixed_table(kind: str, length: int, dim: int) -> Tensor:
    """Zeros, unless the kind is one of the sinusoids."""
    is_sinusoidal = kind.startswith("sinusoidal")
    return sinusoids(length, dim, kind == "sinusoidal_original") if is_sinusoidal else torch.zeros(length, dim)


def kind_of(table: Tensor) -> str:
    for kind in _FIXED_KINDS:
        if torch.allclose(table, fixed_table(kind, *table.shape), rtol=0, atol=0 if kind == "none" else _ROUNDING):
            return kind
    return "learned"
