"""Who attends to whom. A layer only projects; an `Attention` knows how the rows are arranged."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from mass.nn.dropout import Dropout
from mass.nn.flash import flash_attention
from mass.nn.grid import Grid
from mass.spec import StackSpec

# Up to this many keys, two plain products beat torch's blocked CPU kernel, which also has no dropout.
_SHORT = 96
_SMALL_PRODUCT = 1 << 26  # multiplications
# Without cuDNN's, which compiles for every new shape. Nearly every batch has one.
_GPU_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Attention(Protocol):
    def to_self(self, layer: int, qkv: Tensor) -> Tensor:
        """`[rows, 3 * D]` queries, keys and values -> `[rows, D]`."""

    def to_source(self, layer: int, query: Tensor, key_value: Callable[[Tensor], Tensor]) -> Tensor:
        """`[rows, D]` -> `[rows, D]`. `key_value` projects the encoder's rows."""


@dataclass(frozen=True)
class Memory:
    """The encoder's output."""

    states: Tensor  # [rows, D]
    grid: Grid
    bias: Tensor | None  # see `key_bias`


def key_bias(visible: Tensor) -> Tensor:
    """`[B, L]` flags -> `[B, 1, 1, L]` values to add to the attention scores."""
    return torch.where(visible, 0.0, -torch.inf)[:, None, None, :]


@dataclass
class PackedAttention:
    """Whole sequences at once, as in training."""

    grid: Grid
    spec: StackSpec
    dropout: Dropout
    rate: float
    bias: Tensor | None = None  # broadcasts to `[B, H, L, L]`
    causal: bool = False  # such sequences are padded on the right, so no real token sees padding
    memory: Memory | None = None
    flash_self: bool = False  # only if `bias` hides nothing but padding
    flash_source: bool = False  # likewise for the memory's
    _scores: dict[int, Tensor] = field(default_factory=dict)  # for residual attention; by layer, which may be run again

    def to_self(self, layer: int, qkv: Tensor) -> Tensor:
        if self.flash_self:
            return self._by_flash(self._heads(qkv, 3), self.grid, self.causal)
        query, key, value = self._split(self.grid, qkv, 3)
        if self.spec.residual_attention:
            return self._by_products(query, key, value, self._whole_bias, layer)
        if self._products_are_faster(key):
            return self._by_products(query, key, value, self._whole_bias)
        if self.bias is None:
            return self._by_kernel(query, key, value, None, self.causal)
        return self._by_kernel(query, key, value, self._whole_bias, causal=False)

    def to_source(self, layer: int, query: Tensor, key_value: Callable[[Tensor], Tensor]) -> Tensor:
        assert self.memory is not None
        if self.flash_source:
            parts = query.unflatten(1, (self.spec.heads, -1)), *self._heads(key_value(self.memory.states), 2)
            return self._by_flash(parts, self.memory.grid, causal=False)
        (query,) = self._split(self.grid, query, 1)
        key, value = self._split(self.memory.grid, key_value(self.memory.states), 2)
        if self._products_are_faster(key):
            return self._by_products(query, key, value, self.memory.bias)
        return self._by_kernel(query, key, value, self.memory.bias, causal=False)

    def _heads(self, rows: Tensor, parts: int) -> tuple[Tensor, ...]:
        """`[..., parts * D]` -> `[..., H, head width]` for each part."""
        return rows.unflatten(-1, (parts, self.spec.heads, -1)).unbind(-3)

    def _split(self, grid: Grid, rows: Tensor, parts: int) -> tuple[Tensor, ...]:
        # Unbinding before the transpose lets the backward pass stack and transpose in one copy.
        return tuple(part.transpose(1, 2) for part in self._heads(grid.pad(rows), parts))

    @property
    def _rate(self) -> float:
        return self.rate if self.dropout.active else 0.0

    def _products_are_faster(self, key: Tensor) -> bool:
        learns_bias = self.bias is not None and self.bias.requires_grad
        return key.is_cpu and (self._rate > 0 or key.shape[2] <= _SHORT or learns_bias)

    def _by_flash(self, parts: tuple[Tensor, ...], keys: Grid, causal: bool) -> Tensor:
        query, key, value = parts
        return flash_attention(query, key, value, self.grid, keys, self._rate, causal, self.spec.score_scale).flatten(1)

    def _by_kernel(self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, causal: bool) -> Tensor:
        mask = None if bias is None else bias.to(query.dtype)
        scale = self.spec.score_scale
        with nullcontext() if query.is_cpu else sdpa_kernel(_GPU_KERNELS):
            mixed = F.scaled_dot_product_attention(query, key, value, mask, self._rate, causal, scale=scale)
        return self.grid.unpad(mixed.transpose(1, 2).contiguous())

    def _by_products(
        self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, residual_layer: int | None = None
    ) -> Tensor:
        dtype, scale = query.dtype, self.spec.score_scale
        # Products this small take less time in fp32 than oneDNN needs to compile a bf16 kernel for their shape.
        is_small = key.shape[2] <= _SHORT and query.numel() * key.shape[2] < _SMALL_PRODUCT
        inner = torch.float32 if query.is_cpu and is_small else dtype
        query, key, value = (_contiguous(x, inner) for x in (query, key, value))
        scores = (query @ key.transpose(2, 3)).float()  # the softmax of short rows is also fastest in fp32
        if residual_layer is not None:
            if below := [layer for layer in self._scores if layer < residual_layer]:
                scores = scores + self._scores[max(below)]
            self._scores[residual_layer] = scores
        weights = (scores * scale if bias is None else torch.add(bias, scores, alpha=scale)).softmax(3)
        mixed = self.dropout(weights.to(inner), self._rate) @ value
        return self.grid.unpad(_contiguous(mixed.transpose(1, 2), dtype))

    @cached_property
    def _whole_bias(self) -> Tensor | None:
        """With the future hidden, if it should be."""
        if not self.causal:
            return self.bias
        future = torch.full((self.grid.shape[1],) * 2, -torch.inf, device=self.grid.slots.device).triu_(1)
        return future if self.bias is None else self.bias + future


def _contiguous(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x.contiguous() if x.dtype == dtype else x.to(dtype, memory_format=torch.contiguous_format)
