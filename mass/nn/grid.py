"""Moves between packed rows and the padded `[B, L]` grid."""

from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mass.batch import Packed


def round_rows(count: int) -> int:
    """oneDNN compiles a kernel for every new matrix shape, which costs about a tenth of an update. This adds 2%."""
    return count + -count % max(1, (1 << count.bit_length()) // 32)


class Grid:
    """Where the rows of one Packed sit once padded.

    On a CPU the row count is rounded up with filler rows, which nothing reads and which get no gradient.
    """

    def __init__(self, packed: Packed) -> None:
        self.shape = packed.shape
        self.size = len(packed.tokens)
        self.filler = round_rows(self.size) - self.size if packed.tokens.is_cpu else 0
        self.slots = self.fill(packed.slots)  # [rows] -> cell
        self.is_full = self.size == self.shape[0] * self.shape[1]

    def fill(self, values: Tensor) -> Tensor:
        """`[T]` -> `[rows]`."""
        return F.pad(values, (0, self.filler))

    @cached_property
    def cells(self) -> Tensor:
        """`[B * L]` -> row. Padding points at row 0."""
        rows = torch.arange(self.size, device=self.slots.device)
        return rows.new_zeros(self.shape).view(-1).scatter_(0, self.slots[: self.size], rows)

    @cached_property
    def real(self) -> Tensor:
        """`[B, L]`, false at padding."""
        real = self.slots.new_zeros(self.shape, dtype=torch.bool)
        real.view(-1).index_fill_(0, self.slots[: self.size], True)  # assigning True would wait for a GPU
        return real

    @cached_property
    def lengths(self) -> Tensor:
        return self.real.sum(1)

    @cached_property
    def bounds(self) -> Tensor:
        """`[B + 1]` in int32: the row at which each sequence starts, and the number of real rows."""
        return F.pad(self.lengths.cumsum(0).int(), (1, 0))

    def edge_rows(self, last: bool) -> Tensor:
        """`[B]`: each sequence's first or last row."""
        ends = self.lengths.cumsum(0)
        return ends - 1 if last else ends - self.lengths

    @cached_property
    def mirror(self) -> Tensor:
        """`[rows]` -> the row as far from its sequence's end as this one is from its start."""
        both_edges = (self.edge_rows(False) + self.edge_rows(True))[self.slots[: self.size] // self.shape[1]]
        return self.fill(both_edges - torch.arange(self.size, device=self.slots.device))

    def neighbours(self, offsets: range) -> Tensor:
        """`[rows, offsets]` -> the row at that distance, or the number of rows where that leaves the sequence."""
        sequences, device = self.slots // self.shape[1], self.slots.device
        rows = torch.arange(len(sequences), device=device)[:, None] + torch.arange(
            offsets.start, offsets.stop, device=device
        )
        inside = (rows >= self.edge_rows(False)[sequences, None]) & (rows <= self.edge_rows(True)[sequences, None])
        return torch.where(inside, rows, len(sequences))

    def pad(self, rows: Tensor) -> Tensor:
        """`[rows, D]` -> `[B, L, D]`. Padding holds arbitrary finite values and must not affect the result."""
        return (rows if self.is_full and not self.filler else _Pad.apply(rows, self)).view(*self.shape, -1)

    def unpad(self, cells: Tensor) -> Tensor:
        """`[B, L, ...]` -> `[rows, D]`."""
        cells = cells.reshape(self.shape[0] * self.shape[1], -1)
        return cells if self.is_full and not self.filler else _Unpad.apply(cells, self)


# Each is the other's transpose. Autograd's own backward for index_select would be a slow scattered sum.
class _Pad(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, grid: Grid) -> Tensor:
        ctx.grid = grid
        return rows[: grid.size] if grid.is_full else rows.index_select(0, grid.cells)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        rows = grads[0].index_select(0, ctx.grid.slots)
        rows[ctx.grid.size :] = 0
        return rows, None


class _Unpad(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, cells: Tensor, grid: Grid) -> Tensor:
        ctx.grid = grid
        return cells.index_select(0, grid.slots)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        (grad,), grid = grads, ctx.grid
        if grid.is_full:
            return grad[: grid.size], None
        return grad.index_select(0, grid.cells).mul_(grid.real.view(-1, 1).to(grad.dtype)), None
