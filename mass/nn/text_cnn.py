"""TextCNN (Kim 2014) with several blocks in each branch, as products of each packed row and its neighbours."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mass.nn.activations import ACTIVATIONS
from mass.nn.grid import Grid
from mass.nn.linear import Linear
from mass.nn.norm import make_norm
from mass.nn.passes import Pass
from mass.spec import StackSpec

_MOMENTUM = 0.1  # the share of one batch in the running statistics


class Windows(NamedTuple):
    offsets: range
    rows: Tensor  # [rows, offsets], as `Grid.neighbours` gives them


class _Gather(torch.autograd.Function):
    """`[rows, D]` -> `[rows, offsets * D]`, with zeros beyond the ends of a sequence.

    Autograd's own backward would be a scattered sum, which is slow on a CPU and does not repeat on a GPU.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, windows: Windows) -> Tensor:
        ctx.windows = windows
        return (
            F.pad(x, (0, 0, 0, 1)).index_select(0, windows.rows.flatten()).view(-1, len(windows.offsets) * x.shape[1])
        )

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        (offsets, rows), count = ctx.windows, len(grads[0])
        parts, inside = grads[0].reshape(count, len(offsets), -1), (rows < count).to(grads[0].dtype)[:, :, None]
        total = parts.new_zeros(count + len(offsets) - 1, parts.shape[2])
        for index in range(len(offsets)):
            total[index : index + count].addcmul_(parts[:, index], inside[:, index])
        return total[-offsets.start : count - offsets.start], None


class BatchNorm(nn.Module):
    """Over some of the rows. torch's own would need them picked out, and the host would wait for their number."""

    mean: Tensor
    variance: Tensor

    def __init__(self, dim: int, eps: float) -> None:
        super().__init__()
        self.eps = eps
        self.weight, self.bias = nn.Parameter(torch.ones(dim)), nn.Parameter(torch.zeros(dim))
        self.register_buffer("mean", torch.zeros(dim))
        self.register_buffer("variance", torch.ones(dim))

    def forward(self, x: Tensor, counts: Tensor) -> Tensor:
        """`counts` is `[rows]`, and true for those that enter the statistics."""
        if not self.training:
            return F.batch_norm(x, self.mean, self.variance, self.weight, self.bias, eps=self.eps)
        total = counts.sum()
        shares, precise = counts / total, x.float()
        mean = shares @ precise
        centred = precise - mean
        variance = shares @ centred.square()
        with torch.no_grad():
            self.mean.lerp_(mean.to(x.dtype), _MOMENTUM)
            self.variance.lerp_((variance * total / (total - 1).clamp_min(1)).to(x.dtype), _MOMENTUM)
        return torch.addcmul(self.bias, centred, self.weight * (variance + self.eps).rsqrt()).to(x.dtype)


class Block(nn.Module):
    def __init__(self, spec: StackSpec, kernel: int, in_dim: int, dim: int) -> None:
        super().__init__()
        self.activation = spec.activation
        self.filters = Linear(kernel * in_dim, dim, spec.bias)  # the columns of a window's first token come first
        self.norm = BatchNorm(dim, spec.norm_eps) if spec.norm == "batch" else make_norm(spec, dim)

    def forward(self, x: Tensor, windows: Windows, counts: Tensor) -> Tensor:
        x = self.filters(_Gather.apply(x, windows)).to(self.norm.get_parameter("weight").dtype)
        return ACTIVATIONS[self.activation](self.norm(x, counts) if isinstance(self.norm, BatchNorm) else self.norm(x))


class TextCnn(nn.Module):
    """A branch for each kernel size. A row's state is all branches' outputs, side by side.

    With padding, a row's window lies around it. Without, the window starts at it, and the state is zero where that
    would leave the text. A text's first window always counts, so that even the shortest text has one.
    """

    def __init__(self, spec: StackSpec, in_dim: int) -> None:
        super().__init__()
        self.kernels, self.padded = spec.kernels, spec.padded
        dim = spec.dim // len(spec.kernels)
        self.layers = nn.ModuleList(
            nn.ModuleList(Block(spec, kernel, dim if depth else in_dim, dim) for kernel in spec.kernels)
            for depth in range(spec.layers)
        )

    def forward(self, x: Tensor, run: Pass) -> Tensor:
        grid = run.grid
        assert grid is not None
        windows, branches = self._windows(grid), [x.to(run.dtype)] * len(self.kernels)
        rows = torch.arange(x.shape[0], device=x.device)
        is_real, is_first, room = rows < grid.size, *_places(rows, grid)
        for depth, layer in enumerate(self.layers, start=1):
            for index, (block, kernel) in enumerate(zip(layer.children(), self.kernels, strict=True)):
                counts = is_real if self.padded else is_first | (room >= depth * (kernel - 1))
                states = block(branches[index].to(run.dtype), windows[index], counts)
                branches[index] = states if self.padded else states * counts[:, None].to(states.dtype)
            if run.states is not None and depth < len(self.layers):
                run.keep(torch.cat(branches, dim=1))
        return run.wanted(run.keep(torch.cat(branches, dim=1)))

    def _windows(self, grid: Grid) -> list[Windows]:
        """Each branch's windows lie within the widest, so the neighbours are found once."""

        def offsets(kernel: int) -> range:
            return range(-((kernel - 1) // 2), kernel // 2 + 1) if self.padded else range(kernel)

        widest = offsets(max(self.kernels))
        rows = grid.neighbours(widest)
        spans = map(offsets, self.kernels)
        return [Windows(span, rows[:, span.start - widest.start : span.stop - widest.start]) for span in spans]


def _places(rows: Tensor, grid: Grid) -> tuple[Tensor, Tensor]:
    """For each row: whether it starts its text, and how many of that text follow it (negative for a filler)."""
    sequences = grid.slots // grid.shape[1]
    return rows == grid.edge_rows(False)[sequences], grid.edge_rows(True)[sequences] - rows
