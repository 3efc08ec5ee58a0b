"""Subword dropout on binarized text: now and then, a token is replaced by two that spell the same.

It follows the idea of BPE-dropout (Provilkov et al. 2020), but undoes merges instead of skipping them, so it needs
neither the raw text nor the subword model.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from mass.example import Example, Ints
from mass.vocab import Vocab

_WHOLE = -1


def token_halves(vocab: Vocab, continued: str) -> Ints:
    """`[V, 2]`: the two commonest tokens that spell each token. `continued` ends a piece that a word goes on after."""
    halves, ids = np.full((len(vocab), 2), _WHOLE), vocab.word_ids
    for token, index in ids.items():
        cuts = range(1, len(token.removesuffix(continued)))
        pairs = [(ids.get(token[:cut] + continued), ids.get(token[cut:])) for cut in cuts]
        if known := [(left, right) for left, right in pairs if left and right]:
            halves[index] = max(known, key=lambda pair: min(vocab.counts[pair[0]], vocab.counts[pair[1]]))
    return halves


def split_tokens(sentence: Ints, halves: Ints, rate: float, rng: Generator) -> Ints:
    """▁rainbow ▁is  ->  ▁rain bow ▁is"""
    pairs = halves[sentence]
    kept = (rng.random(len(sentence)) >= rate) | (pairs[:, 0] == _WHOLE)
    pairs[kept, 0], pairs[kept, 1] = sentence[kept], _WHOLE
    return pairs[pairs != _WHOLE]


@dataclass(frozen=True)
class WithSubwordDropout:
    """An objective that sees its sentences split. One that would outgrow `max_length` stays as it is."""

    objective: Callable[..., Example]
    is_random: bool  # whether `objective` takes a generator
    halves: Sequence[Ints]  # for each of its sentences
    rate: float
    max_length: int

    def __call__(self, *sentences: Ints, rng: Generator) -> Example:
        split = [split_tokens(s, halves, self.rate, rng) for s, halves in zip(sentences, self.halves, strict=True)]
        inputs = sentences if max(map(len, split)) > self.max_length else split
        return self.objective(*inputs, rng=rng) if self.is_random else self.objective(*inputs)
