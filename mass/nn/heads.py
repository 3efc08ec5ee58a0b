"""From states to what is predicted: tokens, or an answer for the whole sequence."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mass.nn.activations import ACTIVATIONS
from mass.nn.embedding import random_table
from mass.nn.grid import Grid, round_rows
from mass.nn.linear import Linear
from mass.spec import HeadSpec, ModelSpec, PoolerSpec

_SPAN_OFFSETS, _OFFSET_DIM = 64, 200  # later tokens of a longer span share the last vector


class Transform(nn.Module):
    def __init__(self, in_dim: int, out_dim: int, spec: ModelSpec) -> None:
        super().__init__()
        self.activation = spec.encoder.activation
        self.dense, self.norm = Linear(in_dim, out_dim), nn.LayerNorm(out_dim, eps=spec.encoder.norm_eps)

    def forward(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        filled = F.pad(x.to(dtype), (0, 0, 0, round_rows(len(x)) - len(x)))
        return self.norm(ACTIVATIONS[self.activation](self.dense(filled)[: len(x)]).to(self.norm.weight.dtype))


class TokenHead(nn.Module):
    """All but the product with the output table, which the loss and the search each compute in their own way."""

    def __init__(self, head: HeadSpec, spec: ModelSpec) -> None:
        super().__init__()
        self.spec, self.dim = head, spec.state_dim
        self.transform = Transform(spec.state_dim, spec.output_dim, spec) if head.transform else None
        self.bias = nn.Parameter(torch.zeros(spec.outputs[0].vocab_size)) if head.bias else None

    def forward(self, states: Tensor, dtype: torch.dtype) -> Tensor:
        """`[N, D]` -> the `[N, E]` vectors that meet the table."""
        if states.shape[1] > self.dim:
            states = states[:, self.dim :] if self.spec.backward else states[:, : self.dim]
        if self.transform:
            states = self.transform(states, dtype)
        return states * self.dim**-0.5 if self.spec.scale else states


class BoundaryHead(nn.Module):
    def __init__(self, head: HeadSpec, spec: ModelSpec) -> None:
        super().__init__()
        dim = spec.encoder.dim
        self.offsets = random_table(_SPAN_OFFSETS, _OFFSET_DIM)
        self.first, self.second = Transform(2 * dim + _OFFSET_DIM, dim, spec), Transform(dim, spec.output_dim, spec)
        self.bias = nn.Parameter(torch.zeros(spec.outputs[0].vocab_size)) if head.bias else None

    def forward(self, states: Tensor, spans: Tensor, at: Tensor, dtype: torch.dtype) -> Tensor:
        """For the tokens in rows `at`, whose spans lie between the rows `spans`."""
        offsets = F.embedding((at - spans[:, 0] - 1).clamp_max(_SPAN_OFFSETS - 1), self.offsets)
        x = torch.cat([F.embedding(spans, states).flatten(1), offsets.to(states.dtype)], dim=1)
        return self.second(self.first(x, dtype), dtype)


class Pooler(nn.Module):
    def __init__(self, spec: PoolerSpec, dim: int) -> None:
        super().__init__()
        self.spec, self.dense = spec, nn.Linear(dim, dim) if spec.dense else None

    def forward(self, pooled: Tensor) -> Tensor:
        if self.dense is None:
            return pooled
        return ACTIVATIONS[self.spec.activation](self.dense(pooled.to(self.dense.weight.dtype)))


def pool(states: Tensor, grid: Grid, pooling: str) -> Tensor:
    """`[rows, D]` -> `[B, D]`: the "max" or "mean" over real tokens."""
    if pooling == "max" and states.is_cpu and states.requires_grad:
        return states.gather(0, _largest_rows(states.detach(), grid))
    padding = ~grid.real[:, :, None]
    if pooling == "max":
        return grid.pad(states).masked_fill(padding, -torch.inf).amax(1)
    return grid.pad(states).masked_fill(padding, 0).sum(1, dtype=torch.float32) / grid.lengths[:, None]


def _largest_rows(states: Tensor, grid: Grid) -> Tensor:
    """`[B, D]`. The backward of `amax` would pass over the padded grid five times."""
    first, last = grid.edge_rows(False)[:, None], grid.edge_rows(True)[:, None]
    rows = torch.minimum(first + torch.arange(grid.shape[1]), last)  # padding repeats the last token
    image = states.index_select(0, rows.view(-1)).view(*grid.shape, 1, -1).permute(0, 3, 1, 2)
    return first + F.max_pool2d(image, (grid.shape[1], 1), return_indices=True)[1].flatten(1)


def make_head(head: HeadSpec, spec: ModelSpec) -> nn.Module:
    if not head.scores_tokens:
        return nn.Linear(spec.encoder.dim, {"number": 1, "choice": 1, "span": 2}.get(head.kind, len(head.labels)))
    return (TokenHead if head.kind == "tokens" else BoundaryHead)(head, spec)
