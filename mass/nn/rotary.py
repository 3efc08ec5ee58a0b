"""Rotary positions (Su et al. 2021): neighbouring features of each query and key turn by a position's angle."""

from typing import Any

import torch
from torch import Tensor

BASE = 10000.0


def rotations(positions: Tensor, head_dim: int) -> Tensor:
    """`[rows]` -> `[rows, 1, head_dim / 2]` complex numbers of length 1."""
    frequencies = BASE ** (torch.arange(0, head_dim, 2, device=positions.device) / -head_dim)
    angles = positions[:, None, None] * frequencies
    return torch.complex(angles.cos(), angles.sin())


def rotate_(qkv: Tensor, turns: Tensor) -> Tensor:
    """Turn the queries and keys of `[rows, 3 * D]` in place."""
    return _Rotate.apply(qkv, turns)


def _turn(qkv: Tensor, turns: Tensor) -> Tensor:
    pairs = qkv[:, : qkv.shape[1] // 3 * 2].unflatten(1, (-1, turns.shape[2], 2))
    pairs.copy_(torch.view_as_real(torch.view_as_complex(pairs.float()) * turns))
    return qkv


class _Rotate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, qkv: Tensor, turns: Tensor) -> Tensor:
        ctx.turns = turns
        ctx.mark_dirty(qkv)
        return _turn(qkv, turns)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        return _turn(grads[0].clone(), ctx.turns.conj()), None
