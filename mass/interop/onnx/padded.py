"""Our network behind the padded inputs that other programs give it, in a form that torch.export can trace.

Every cell of the padded batch is a row, so that all sizes follow from the inputs' shapes. `len(tensor)` would fix a
size at that of the traced example; `tensor.shape[0]` leaves it free.
"""

import copy
from itertools import chain

import torch
from torch import Tensor, nn

from mass.batch import Packed
from mass.nn.dropout import Dropout
from mass.nn.grid import Grid
from mass.nn.linear import Linear
from mass.nn.network import Network

PADDING_LOGIT = -1e4  # so that padding is never the best start or end of a span


class PaddedGrid(Grid):
    """`real` is `[B, L]`, with the padding on the right."""

    def __init__(self, real: Tensor) -> None:
        batch, length = self.shape = real.shape[0], real.shape[1]
        self.size, self.filler, self.is_full = batch * length, 0, False
        self.slots = self.cells = torch.arange(self.size)
        self.real, self.lengths, self.positions = real, real.sum(1), torch.arange(length).expand(batch, length)
        mirrored = torch.where(real, self.lengths[:, None] - 1 - self.positions, self.positions)
        self.mirror = (self.edge_rows(last=False)[:, None] + mirrored).flatten()

    def fill(self, values: Tensor) -> Tensor:
        return values

    def edge_rows(self, last: bool) -> Tensor:
        first = torch.arange(self.shape[0]) * self.shape[1]
        return first + self.lengths - 1 if last else first

    def neighbours(self, offsets: range) -> Tensor:
        steps = torch.arange(offsets.start, offsets.stop)
        places = self.positions[:, :, None] + steps
        inside = (places >= 0) & (places < self.lengths[:, None, None])
        return torch.where(inside.flatten(0, 1), self.slots[:, None] + steps, self.size)

    def pad(self, rows: Tensor) -> Tensor:
        return rows.view(*self.shape, rows.shape[1])

    def unpad(self, cells: Tensor) -> Tensor:
        return cells.flatten(2).flatten(0, 1)


class PaddedNetwork(nn.Module):
    """`[B, L]` inputs -> `[B, outputs]` logits, or `[B, L]` logits for each end of a span."""

    def __init__(self, network: Network, language: str) -> None:
        super().__init__()
        self.network, self.language = _with_plain_products(network), language

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor) -> tuple[Tensor, ...]:
        grid = PaddedGrid(attention_mask != 0)
        source = Packed(input_ids.flatten(), grid.positions.flatten(), grid.slots, grid.shape, token_type_ids.flatten())
        logits = self.network.answer_logits(source, self.language, Dropout(active=False), grid)
        if self.network.spec.answer_head != "span":
            return (logits,)
        return grid.pad(logits).masked_fill(~grid.real[:, :, None], PADDING_LOGIT).unbind(2)


def _with_plain_products(network: Network) -> Network:
    """A copy that shares the weights. Our own `Linear` calls kernels that ONNX does not have."""
    shared = {id(tensor): tensor for tensor in chain(network.parameters(), network.buffers())}
    plain = copy.deepcopy(network, shared)
    for module in plain.modules():
        if isinstance(module, Linear):
            module.__class__ = nn.Linear  # type: ignore[assignment]
    return plain
