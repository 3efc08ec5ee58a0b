"""Decoding one token at a time, over cached keys and values.

Keys and values are written once and never moved. A hypothesis holds only the numbers of the rows that it attends
to, so all hypotheses of a sentence share its source and their common prefix, and reordering them copies no vector.
Shape letters: N hypotheses, S source tokens with padding, W rows that each hypothesis attends to.
"""

import warnings
from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from mass.nn.attention import Memory
from mass.nn.dropout import Dropout
from mass.nn.network import Network
from mass.nn.passes import Pass
from mass.nn.stack import Stack
from mass.spec import FrameSpec, StackSpec

warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")

_VECTOR = 16  # torch's softmax is ten times slower on rows that do not fill one vector register


class Lookup:
    """W rows of a table for each of Q queries. Its products read them where they lie, and one serves all layers."""

    def __init__(self, places: Tensor) -> None:
        """`places` is `[..., W]`."""
        self.places, self.width = places.view(-1), places.shape[-1]
        self.starts = torch.arange(0, len(self.places) + 1, self.width, device=places.device)
        self._sparse: Tensor | None = None

    def mix(self, weights: Tensor, table: Tensor) -> Tensor:
        """Q * W weights and `[rows, D]` -> `[Q, D]` weighted sums."""
        weights = weights.reshape(-1).to(table.dtype)
        return F.embedding_bag(self.places, table, self.starts[:-1], mode="sum", per_sample_weights=weights)

    def dot(self, queries: Tensor, table: Tensor) -> Tensor:
        """`[Q, D]` and `[rows, D]` -> `[Q, W]` dot products, valid until the next call."""
        if not _has_sparse_dot(table.device, table.dtype):
            return (table[self.places.view(-1, self.width)] @ queries[:, :, None]).squeeze(2)
        if self._sparse is None:
            zeros, shape = torch.zeros(len(self.places)), (len(queries), len(table))
            self._sparse = torch.sparse_csr_tensor(self.starts, self.places, zeros, shape, check_invariants=False)
        torch.sparse.sampled_addmm(self._sparse, queries, table.T, beta=0.0, out=self._sparse)
        return self._sparse.values().view(-1, self.width)


class Past:
    """The self-attention of N hypotheses to their own tokens. At first there is one for each sentence."""

    def __init__(self, stack: Stack, rows: Tensor, size: int, capacity: int, bias: Tensor | None = None) -> None:
        """The first `size` rows of the cache are for prompts. `rows` names each one's, and `bias` hides its padding.

        Both are `[B, S]` and padded on the left, so that a column is equally far from every hypothesis's next token.
        """
        self.spec, self._relative, self._prompt_bias = stack.spec, stack.relative, bias
        self.sentences = torch.arange(len(rows), device=rows.device)  # [N]
        self.rows = rows  # [N, length]
        self.rows_in_use = size  # an upper bound
        self._capacity = capacity  # it doubles when needed
        self._cache: dict[int, Tensor] = {}  # layer -> keys and values [2 * H, capacity, D / H]

    def select(self, hypotheses: Tensor) -> None:
        self.rows, self.sentences = self.rows.index_select(0, hypotheses), self.sentences.index_select(0, hypotheses)

    def advance(self) -> None:
        """Make room for one more token of each hypothesis."""
        self._new_rows = self._free_rows(len(self.rows))
        self.rows = torch.cat([self.rows, self._new_rows[:, None]], dim=1)
        self._lookup = _for_each_head(self.rows, self.spec.heads, self._capacity)
        self._bias = self._score_bias()
        self._scores_below: Tensor | None = None

    def store(self, layer: int, rows: Tensor, qkv: Tensor) -> Tensor:
        """Cache the keys and values of `[rows, 3 * D]`. Returns the layer's cache."""
        newest, cache = _by_head(qkv[:, self.spec.attention_dim :], self.spec), self._cache.get(layer)
        if cache is None or cache.shape[1] < self._capacity:
            self._cache[layer] = newest.new_empty(len(newest), self._capacity, newest.shape[2])
            if cache is not None:
                self._cache[layer][:, : cache.shape[1]] = cache
        return self._cache[layer].index_copy_(1, rows, newest)

    def to_self(self, layer: int, qkv: Tensor) -> Tensor:
        spec = self.spec
        keys, values = self.store(layer, self._new_rows, qkv).view(2, -1, spec.head_width)
        scores = self._lookup.dot(_scaled(qkv[:, : spec.attention_dim], spec), keys)
        if spec.residual_attention:
            scores = self._scores_below = scores + (0.0 if self._scores_below is None else self._scores_below)
        if self._bias is not None:
            scores = scores.view(len(qkv), spec.heads, -1) + self._bias
        return self._lookup.mix(_softmax(scores), values).view(-1, spec.attention_dim)

    def to_source(self, layer: int, query: Tensor, key_value: Callable[[Tensor], Tensor]) -> Tensor:
        raise TypeError("Only a decoder has a source.")

    def _score_bias(self) -> Tensor | None:
        """Broadcasts to `[N, H, W]`."""
        width, bias = self.rows.shape[1], None
        if self._prompt_bias is not None:
            bias = F.pad(self._prompt_bias[self.sentences, None], (0, width - self._prompt_bias.shape[1]))
        if self._relative is None:
            return bias
        by_distance = self._relative(torch.arange(1 - width, 1, device=self.rows.device)).T
        return by_distance if bias is None else bias + by_distance

    def _free_rows(self, count: int) -> Tensor:
        """The first cache rows that no hypothesis refers to. Most branches of a beam die, so the cache stays small."""
        free = self.rows.new_ones(self.rows_in_use + count, dtype=torch.bool)
        rows = free.index_fill_(0, self.rows.view(-1), False).nonzero()[:count, 0]
        self.rows_in_use = max(self.rows_in_use, int(rows[-1]) + 1)
        if self.rows_in_use > self._capacity:
            self._capacity = 2 * self.rows_in_use
        return rows


class Decoding:
    """The decoder's state for N unfinished hypotheses. At first there is one for each sentence of the memories."""

    def __init__(
        self, network: Network, language: str, memories: Sequence[Memory], source_dtype: torch.dtype | None = None
    ) -> None:
        """Reading a long source is bound by memory, so a narrower `source_dtype` for its cache saves time."""
        self.network, self.language, self.memories = network, language, memories
        self.stack = network.decoders[network.spec.languages[language].decoder]
        self.spec = self.stack.spec
        self.source_weights = torch.empty(0)  # [N, H, S] of the last layer
        self._source_dtype = source_dtype or network.dtype
        self._source_rows, self._source_bias = _source_rows(memories)  # [B, S]
        self._source_size = sum(len(memory.states) for memory in memories)
        # Keys and values are [H * size, D / H]. Where `dot` is slow, the keys are [B * D, S] instead, with a row for
        # each feature, which makes the scores a weighted sum of rows.
        self._source: dict[int, tuple[Tensor, Tensor]] = {}
        self._keys_by_feature = not _has_sparse_dot(self._source_rows.device, self._source_dtype)
        self.past = Past(self.stack, self._source_rows[:, :0], 0, capacity=3 * self._source_size // 2)

    def step(self, tokens: Tensor) -> Tensor:
        """The newest token of each hypothesis, `[N]` -> the states that predict the next, `[N, D]`."""
        position, sentences, heads = (
            tokens.new_full((1,), self.past.rows.shape[1]),
            self.past.sentences,
            self.spec.heads,
        )
        self.past.advance()
        self._to_source = _for_each_head(self._source_rows.index_select(0, sentences), heads, self._source_size)
        if self._keys_by_feature:
            features = torch.arange(self.spec.attention_dim, device=tokens.device).view(heads, -1)
            self._to_features = Lookup(features + self.spec.attention_dim * sentences[:, None, None])
        self._bias = self._source_bias.index_select(0, sentences)[:, None]
        run = Pass(self, Dropout(active=False), self.network.dtype)
        return self.stack(self.network.words(tokens, self.language, "decoder"), position, run)

    def select(self, hypotheses: Tensor) -> None:
        """Continue with these hypotheses, in this order; one may repeat."""
        self.past.select(hypotheses)

    def to_self(self, layer: int, qkv: Tensor) -> Tensor:
        return self.past.to_self(layer, qkv)

    def to_source(self, layer: int, query: Tensor, key_value: Callable[[Tensor], Tensor]) -> Tensor:
        if layer not in self._source:
            # Shared layers project the source alike.
            self._source[layer] = (
                self._source[0] if layer and self.spec.shared_layers else self._cache_source(key_value)
            )
        keys, values = self._source[layer]
        score = self._to_features.mix if self._keys_by_feature else self._to_source.dot
        scores = score(_scaled(query, self.spec), keys).view(len(query), self.spec.heads, -1)
        self.source_weights = _softmax(scores + self._bias)
        return self._to_source.mix(self.source_weights, values).view(query.shape).to(query.dtype)

    def _cache_source(self, key_value: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
        parts = [key_value(memory.states).to(self._source_dtype).chunk(2, dim=1) for memory in self.memories]
        values = torch.cat([_by_head(values, self.spec) for _, values in parts], dim=1)
        if self._keys_by_feature:
            keys = F.embedding(self._source_rows, torch.cat([keys for keys, _ in parts])).transpose(1, 2)
        else:
            keys = torch.cat([_by_head(keys, self.spec) for keys, _ in parts], dim=1)
        return keys.contiguous().flatten(0, 1), values.contiguous().flatten(0, 1)


def opening(frame: FrameSpec, bos: int, eos: int) -> list[int]:
    """What a decoder reads before it predicts the first token of a text."""
    return [frame.get_decoder_start_id(bos, eos), *[bos] * frame.target_start]


def _scaled(query: Tensor, spec: StackSpec) -> Tensor:
    """`[N, D]` -> `[N * H, D / H]`."""
    return (query * spec.score_scale).view(-1, spec.head_width)


def _by_head(rows: Tensor, spec: StackSpec) -> Tensor:
    """`[rows, n * D]` -> `[n * H, rows, D / H]`, so that a head reads a sentence from consecutive addresses."""
    return rows.unflatten(1, (-1, spec.head_width)).transpose(0, 1)


def _for_each_head(rows: Tensor, heads: int, size: int) -> Lookup:
    """`[N, W]` rows of a cache that has `size` rows for each head."""
    return Lookup(rows[:, None] + torch.arange(0, heads * size, size, device=rows.device)[:, None])


def _has_sparse_dot(device: torch.device, dtype: torch.dtype) -> bool:
    return device.type == "cpu" and dtype == torch.float32


def _softmax(scores: Tensor) -> Tensor:
    width = scores.shape[-1]
    if width >= _VECTOR:
        return scores.softmax(-1, torch.float32)
    return F.pad(scores, (0, _VECTOR - width), value=-torch.inf).softmax(-1, torch.float32)[..., :width]


def _source_rows(memories: Sequence[Memory]) -> tuple[Tensor, Tensor]:
    """Each sentence's rows among the memories laid end to end, and the bias that hides its padding."""
    width = max(memory.grid.shape[1] for memory in memories)
    rows, biases, start = [], [], 0
    for memory in memories:
        shape, padding = memory.grid.shape, (0, width - memory.grid.shape[1])
        rows.append(F.pad(memory.grid.cells.view(shape) + start, padding))
        bias = torch.zeros(shape, device=memory.states.device) if memory.bias is None else memory.bias.view(shape)
        biases.append(F.pad(bias, padding, value=-torch.inf))
        start += len(memory.states)
    return torch.cat(rows), torch.cat(biases)
