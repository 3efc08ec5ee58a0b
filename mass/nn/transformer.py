"""The Transformer layer and stack (Vaswani et al. 2017), on packed rows."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from mass.nn.activations import ACTIVATIONS
from mass.nn.compiled import call_compiled
from mass.nn.linear import Linear
from mass.nn.norm import make_norm
from mass.nn.passes import Pass
from mass.nn.rotary import rotate_
from mass.spec import StackSpec, TrainingSpec


def _attention_projection(in_dim: int, spec: StackSpec, parts: int, gain: float) -> Linear:
    """Several projections in one matrix, each initialised as fairseq initialises it alone."""
    linear = Linear(in_dim, parts * spec.attention_dim, spec.bias)
    for part in linear.weight.data.chunk(parts):
        nn.init.xavier_uniform_(part, gain)
    return linear


def _attention_output(spec: StackSpec) -> Linear:
    linear = Linear(spec.attention_dim, spec.dim, spec.bias)
    nn.init.xavier_uniform_(linear.weight)
    if spec.bias:
        nn.init.zeros_(linear.bias)
    return linear


class SelfAttention(nn.Module):
    def __init__(self, spec: StackSpec) -> None:
        super().__init__()
        self.norm = make_norm(spec)
        self.qkv = _attention_projection(spec.dim, spec, 3, gain=0.5**0.5)
        self.out = _attention_output(spec)


class SourceAttention(nn.Module):
    def __init__(self, spec: StackSpec, source_dim: int) -> None:
        super().__init__()
        gain = 0.5**0.5 if source_dim == spec.dim else 1
        self.norm = make_norm(spec)
        self.query = _attention_projection(spec.dim, spec, 1, gain)
        self.key_value = _attention_projection(source_dim, spec, 2, gain)
        self.out = _attention_output(spec)


class FeedForward(nn.Module):
    def __init__(self, spec: StackSpec, rate: float) -> None:
        super().__init__()
        self.activation, self.gated, self.rate = spec.activation, spec.gated, rate
        self.norm = make_norm(spec)
        self.up = Linear(spec.dim, spec.ffn_dim * (2 if spec.gated else 1), spec.bias)  # the gate's rows come first
        self.down = Linear(spec.ffn_dim, spec.dim, spec.bias)

    def forward(self, x: Tensor, run: Pass) -> Tensor:
        if self.gated:
            gate, value = self.up(x).chunk(2, dim=1)
            return self.down(run.dropout(ACTIVATIONS[self.activation](gate) * value, self.rate, inplace=True))
        if self.activation == "relu":
            # ReLU commutes with dropout. In this order both work in place, and one wide tensor is kept, not two.
            return self.down(run.dropout(self.up(x), self.rate, inplace=True).relu_())
        return self.down(run.dropout(ACTIVATIONS[self.activation](self.up(x)), self.rate))


class TransformerLayer(nn.Module):
    """Between the attentions each row stands alone. Those stretches can be compiled for all shapes at once."""

    def __init__(self, spec: StackSpec, training: TrainingSpec, source_dim: int | None) -> None:
        super().__init__()
        self.pre_norm, self.rate, self.reads_source = spec.pre_norm, training.dropout, bool(source_dim)
        self.self_attention = SelfAttention(spec)
        if source_dim:
            self.source_attention = SourceAttention(spec, source_dim)
        self.feed_forward = FeedForward(spec, training.activation_dropout)

    def forward(self, x: Tensor, run: Pass, layer: int, is_last: bool) -> Tensor:
        """Once the last layer has attended, it computes only the rows that are wanted."""
        call: Callable[..., Any] = call_compiled if run.compiled else operator.call
        qkv = call(TransformerLayer._before_self, self, run, x)
        mixed = run.attention.to_self(layer, qkv if run.turns is None else rotate_(qkv, run.turns))
        if is_last:
            x, mixed = run.wanted(x), run.wanted(mixed)
        if self.reads_source:
            x, query = call(TransformerLayer._before_source, self, run, x, mixed)
            mixed = run.attention.to_source(layer, query, self.source_attention.key_value)
        return call(TransformerLayer._after_attention, self, run, x, mixed)

    def _before_self(self, run: Pass, x: Tensor) -> Tensor:
        block = self.self_attention
        return block.qkv(self._input(block.norm, run, x))

    def _before_source(self, run: Pass, x: Tensor, mixed: Tensor) -> tuple[Tensor, Tensor]:
        done, block = self.self_attention, self.source_attention
        x = self._output(done.norm, run, x, done.out(mixed))
        return x, block.query(self._input(block.norm, run, x))

    def _after_attention(self, run: Pass, x: Tensor, mixed: Tensor) -> Tensor:
        done, block = self.source_attention if self.reads_source else self.self_attention, self.feed_forward
        x = self._output(done.norm, run, x, done.out(mixed))
        return self._output(block.norm, run, x, block(self._input(block.norm, run, x), run))

    def _input(self, norm: nn.Module, run: Pass, x: Tensor) -> Tensor:
        return (norm(x) if self.pre_norm else x).to(run.dtype)

    def _output(self, norm: nn.Module, run: Pass, x: Tensor, change: Tensor) -> Tensor:
        x = run.dropout(change, self.rate, inplace=True).to(x.dtype).add_(x)
        return x if self.pre_norm else norm(x)


class Transformer(nn.Module):
    """An encoder or, given the width of the source's states, a decoder."""

    def __init__(self, spec: StackSpec, training: TrainingSpec, source_dim: int | None) -> None:
        super().__init__()
        self.layerdrop = training.decoder_layerdrop if source_dim else training.encoder_layerdrop
        self.depth, self.recompute = spec.layers, training.recompute_layers
        distinct = 1 if spec.shared_layers else spec.layers
        self.layers = nn.ModuleList(TransformerLayer(spec, training, source_dim) for _ in range(distinct))
        self.norm = make_norm(spec) if spec.final_norm else nn.Identity()

    def forward(self, x: Tensor, run: Pass) -> Tensor:
        for index in range(self.depth):
            layer, is_last = self.layers[index % len(self.layers)], index == self.depth - 1
            if self.training and self.layerdrop and torch.rand(()) < self.layerdrop:
                x = run.wanted(x) if is_last else x
            elif self.training and self.recompute:
                x = checkpoint(layer, x, run, index, is_last, use_reentrant=False)
            else:
                x = layer(x, run, index, is_last)
            x = run.keep(self.norm(x) if is_last else x)
        return x
