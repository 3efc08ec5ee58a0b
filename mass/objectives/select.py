"""Which tokens an objective hides. What then happens to them is in `corrupt`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mass.example import Ints
from mass.objectives.runs import positions_of, scatter
from mass.vocab import Vocab

Flags = NDArray[np.bool_]


class Selection(NamedTuple):
    """An objective that takes one as `chosen` hides that, and makes no choice of its own."""

    at: Ints  # positions, in order
    units: Ints | None = None  # for each, a number from 0 that it shares with those that are corrupted alike


Select = Callable[[Ints, Generator], Selection]


def text_ids(vocab: Vocab) -> Flags:
    """`[V]`: the ids that may be selected. The unknown token is one: it stands for a word, or for a part of one."""
    is_text = np.ones(len(vocab), bool)
    is_text[list(vocab.control_ids)] = False
    is_text[vocab.unk] = vocab.unk != vocab.eos
    return is_text


def budget(size: int, share: float) -> int:
    """How many tokens to hide. `size` counts special tokens."""
    return max(1, round(share * size))


@dataclass(frozen=True)
class SpanLengths:
    """A length k from 1 to `longest` has a chance proportional to (1 - stop)^(k - 1) (Joshi et al. 2020)."""

    stop: float
    longest: int

    @cached_property
    def _thresholds(self) -> NDArray[np.float64]:
        """A uniform draw lies at or above k of them, for a length k."""
        weights = (1.0 - self.stop) ** np.arange(self.longest)
        return (weights.cumsum() - weights) / weights.sum()

    def cuts(self, size: int, rng: Generator) -> Ints:
        """Tile `size` things with spans from the left: where each but the first starts."""
        ends = self._thresholds.searchsorted(rng.random(size), "right").cumsum()
        return ends[: ends.searchsorted(size)]


@dataclass(frozen=True, eq=False)
class UnitSelector:
    """Splits the text into units, shuffles them, and takes each that still fits the budget.

    A unit is a token, a word, a span of tokens or a span of words. None holds or crosses a special token.
    """

    is_text: Flags
    share: float
    words: Callable[[Ints], Flags] | None = None  # where words start
    spans: SpanLengths | None = None
    spare_ends: bool = False  # leave the first and the last position, so that every span has two neighbours

    def __call__(self, tokens: Ints, rng: Generator) -> Selection:
        allowed = self.is_text[tokens]
        if self.spare_ends:
            allowed[0] = allowed[-1] = False
        text, count = allowed.nonzero()[0], budget(len(tokens), self.share)
        if (self.words is None and self.spans is None) or len(text) < 2:
            rng.shuffle(text)
            at = text[:count]
            at.sort()
            return Selection(at)
        edges = self._unit_edges(tokens, text, rng)
        all_lengths = edges[1:] - edges[:-1]
        chosen = fill(all_lengths, rng.permutation(len(all_lengths)), count)
        lengths = all_lengths[chosen]
        at = text[positions_of(edges[chosen], lengths)]
        return Selection(at, np.arange(len(chosen)).repeat(lengths) if self.spans else None)

    def _unit_edges(self, tokens: Ints, text: Ints, rng: Generator) -> Ints:
        """Indices into `text`, from 0 to its length."""
        is_edge = np.zeros(len(text) + 1, bool)
        is_edge[0] = is_edge[-1] = True
        inner = is_edge[1:-1]
        if self.words:
            inner[:] = self.words(tokens)[text[1:]]
        if self.spans and self.words:
            word_edges = is_edge.nonzero()[0]
            inner[:] = False
            is_edge[word_edges[self.spans.cuts(len(word_edges) - 1, rng)]] = True
        elif self.spans:
            is_edge[self.spans.cuts(len(text), rng)] = True
        if text[-1] - text[0] >= len(text):
            inner |= text[1:] - text[:-1] > 1
        return is_edge.nonzero()[0]


def fill(lengths: Ints, order: Ints, room: int) -> Ints:
    """Visit the units in this order and take each that still fits; if none does, the shortest. Sorted indices.

    lengths 2 4 1, room 3  ->  0 2
    """
    taken = []
    # The loop ends after a few units, sooner than the array operations that would replace it.
    for unit, length in zip(order.tolist(), lengths[order].tolist(), strict=True):
        if length <= room:
            taken.append(unit)
            room -= length
            if not room:
                break
    return np.array(sorted(taken) or [order[lengths[order].argmin()]])


@dataclass(frozen=True, eq=False)
class MeanSpanSelector:
    """T5's own choice (Raffel et al. 2020): the budget, split at random into spans of a given mean length."""

    is_text: Flags
    share: float
    mean: float

    def __call__(self, tokens: Ints, rng: Generator) -> Selection:
        text = self.is_text[tokens].nonzero()[0]
        count = min(budget(len(tokens), self.share), len(text))
        spans = max(1, round(count / self.mean))
        edges = np.empty(spans + 1, np.int64)
        edges[:2], edges[2:] = (0, count), rng.permutation(count - 1)[: spans - 1] + 1
        edges.sort()
        lengths = edges[1:] - edges[:-1]
        return Selection(text[positions_of(scatter(lengths, len(text), rng), lengths)])
