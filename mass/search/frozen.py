"""A network for inference only, whose matrices are converted and laid out once instead of for every product."""

import copy
import math
from collections.abc import Callable
from functools import cache, cached_property
from itertools import chain

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mass.hardware import fastest_training_dtype, most_packed_rows
from mass.nn.linear import Linear, project
from mass.nn.network import Network
from mass.search.int8 import Product, int8_product

_TYPICAL_ROWS = 256  # oneDNN picks a layout for this many; any number works with it
_SMALLEST_INT8 = 1 << 17  # weights; below this, rounding the input takes longer than the product saves


class FrozenLinear(nn.Module):
    """Multiplies in `dtype`, and answers in the precision of its input."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight, self.bias, self.dtype = weight.detach(), None if bias is None else bias.detach(), dtype

    def forward(self, x: Tensor) -> Tensor:
        return self._product(x)

    @cached_property
    def _product(self) -> Product:
        """Made at first use, so that the other routes of a network cost nothing."""
        if self.dtype != torch.int8:
            return _float_product(self.weight, self.bias, self.dtype)
        if self.weight.numel() < _SMALLEST_INT8:
            return _float_product(self.weight, self.bias, fastest_training_dtype(self.weight.device))
        return int8_product(self.weight, self.bias)


def freeze(network: Network, dtype: torch.dtype) -> Network:
    """A copy that shares the weights and leaves the original as it is. It is stale once they change."""
    substitutes: dict[int, object] = {id(tensor): tensor for tensor in chain(network.parameters(), network.buffers())}
    for module in network.modules():
        if isinstance(module, Linear):
            substitutes[id(module)] = FrozenLinear(module.weight, module.bias, dtype)
    frozen = copy.deepcopy(network, substitutes)
    frozen.reduced_dtype = None
    return frozen.eval()


def _float_product(weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Product:
    weight, bias = weight.to(dtype), None if bias is None else bias.to(dtype)
    most_rows = most_packed_rows(dtype, weight.numel()) if weight.is_cpu else 0
    packed = cache(lambda: torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS))
    if most_rows == math.inf:
        weight = packed()  # frees a converted copy

    def product(x: Tensor) -> Tensor:
        matrix = packed() if 0 < len(x) <= most_rows else weight
        return project(x, matrix, bias) if x.dtype == dtype else project(x.to(dtype), matrix, bias).to(x.dtype)

    return product


def output_layer(
    frozen: Network, head: str, language: str, dtype: torch.dtype, multiple: int = 1, bias: Tensor | None = None
) -> Callable[[Tensor], Tensor]:
    """States -> a head's logits plus `bias`, with columns of zeros that round the vocabulary up to a `multiple`.

    Only differences within a row are meant, as a softmax needs them.
    """
    table = frozen.table(language).detach()
    if dtype == torch.int8:
        table = table - table.mean(0)  # what all words share would only use up levels
    extra = -len(table) % multiple
    biases = [F.pad(part.to(table), (0, extra)) for part in (frozen.output_bias(head), bias) if part is not None]
    padded = F.pad(table, (0, 0, 0, extra)) if extra else table
    product = FrozenLinear(padded, torch.stack(biases).sum(0) if biases else None, dtype)
    to_vectors, weights_dtype = frozen.heads[head], frozen.dtype
    return lambda states: product(to_vectors(states, weights_dtype))
