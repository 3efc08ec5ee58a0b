"""A language model that has read a batch of prompts, and goes on from them one token at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from mass.batch import Packed
from mass.nn.attention import PackedAttention, key_bias
from mass.nn.convolution import GatedConvolutions
from mass.nn.dropout import Dropout
from mass.nn.grid import Grid
from mass.nn.incremental import Past
from mass.nn.network import Network
from mass.nn.passes import Pass
from mass.nn.recurrent import Recurrent

_NO_DROPOUT = Dropout(active=False)
_FIRST_OUTPUT_ROWS = 32  # of the cache, for each prompt


class _Continuation:
    """Like `Decoding`, except that the prompts already predict the first token, from the states `first`."""

    first: Tensor  # [B, D]

    def __init__(self, network: Network, language: str, prompts: Sequence[Packed], segment: int) -> None:
        """The prompts come in parts, and are in segment 0. `segment` is that of the tokens that follow."""
        self.network, self.language = network, language
        self.stack = network.encoders[network.spec.languages[language].encoder]
        self._grids = [Grid(part) for part in prompts]
        self._lengths = torch.cat([grid.lengths for grid in self._grids])  # [N], with the output so far
        self._segment = self._lengths.new_full((1,), segment)

    def _words(self, tokens: Tensor) -> Tensor:
        return self.network.words(tokens, self.language, "encoder")


class CachedContinuation(_Continuation):
    """A transformer reads whole prompts at once, and caches their keys and values beside those of the output."""

    def __init__(self, network: Network, language: str, prompts: Sequence[Packed], segment: int) -> None:
        super().__init__(network, language, prompts, segment)
        lengths = self._lengths
        ends, back = lengths.cumsum(0), torch.arange(-int(lengths.max()), 0, device=lengths.device)
        size, bias = int(ends[-1]), torch.where(back >= -lengths[:, None], 0.0, -torch.inf)
        rows = ends[:, None] + torch.maximum(back, -lengths[:, None])
        self.past = Past(self.stack, rows, size, size + _FIRST_OUTPUT_ROWS * len(lengths), bias)
        cache_rows = torch.arange(size, device=lengths.device).split([grid.size for grid in self._grids])
        self.first = torch.cat([self._read(*part) for part in zip(prompts, self._grids, cache_rows, strict=True)])

    def _read(self, prompts: Packed, grid: Grid, cache_rows: Tensor) -> Tensor:
        spec, is_causal = self.stack.spec, self.stack.spec.mask == "causal"
        bias = self.stack.with_positions(None if is_causal else key_bias(grid.real), grid)
        attention = _Caching(grid, spec, _NO_DROPOUT, 0.0, bias, is_causal, past=self.past, cache_rows=cache_rows)
        run = Pass(attention, _NO_DROPOUT, self.network.dtype, grid, rows=grid.edge_rows(last=True))
        return self.stack(self._words(grid.fill(prompts.tokens)), grid.fill(prompts.positions), run)

    def select(self, hypotheses: Tensor) -> None:
        self.past.select(hypotheses)
        self._lengths = self._lengths.index_select(0, hypotheses)

    def step(self, tokens: Tensor) -> Tensor:
        self.past.advance()
        positions, self._lengths = self._lengths, self._lengths + 1
        run = Pass(self.past, _NO_DROPOUT, self.network.dtype)
        return self.stack(self._words(tokens), positions, run, self._segment)


@dataclass(kw_only=True)
class _Caching(PackedAttention):
    past: Past
    cache_rows: Tensor

    def to_self(self, layer: int, qkv: Tensor) -> Tensor:
        self.past.store(layer, self.cache_rows, qkv[: len(self.cache_rows)])
        return super().to_self(layer, qkv)


class StatefulContinuation(_Continuation):
    """A recurrent or convolutional stack keeps all that it has read in a state of fixed size."""

    def __init__(self, network: Network, language: str, prompts: Sequence[Packed], segment: int) -> None:
        super().__init__(network, language, prompts, segment)
        assert isinstance(self.stack.body, Recurrent | GatedConvolutions)
        self.body, lengths = self.stack.body, self._lengths
        inputs = torch.cat([self._embed(part.tokens, part.positions) for part in prompts])
        starts = lengths.cumsum(0) - lengths
        self.first, self._state = inputs.new_empty(len(lengths), self.stack.spec.dim), self.body.start(inputs[starts])
        for position in range(int(lengths.max())):
            rows = (lengths > position).nonzero()[:, 0]
            self.first[rows], self._state[rows] = self.body.step(inputs[starts[rows] + position], self._state[rows])

    def _embed(self, tokens: Tensor, positions: Tensor, segments: Tensor | None = None) -> Tensor:
        embedding = self.stack.embedding
        return embedding.lift(embedding(self._words(tokens), positions, segments))

    def select(self, hypotheses: Tensor) -> None:
        self._state, self._lengths = self._state.index_select(0, hypotheses), self._lengths.index_select(0, hypotheses)

    def step(self, tokens: Tensor) -> Tensor:
        positions, self._lengths = self._lengths, self._lengths + 1
        states, self._state = self.body.step(self._embed(tokens, positions, self._segment), self._state)
        return states
