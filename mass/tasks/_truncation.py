"""Truncating binarized sentences to a model's limit when they are read."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mass.example import Ints
from mass.objectives.frame import truncate
from mass.spec import FrameSpec
from mass.store.corpus import Corpus


@dataclass(frozen=True, eq=False)
class TruncatedCorpus:
    """A view of `corpus` whose sentences have at most `max_length` tokens, including their end token."""

    corpus: Corpus
    max_length: int
    frame: FrameSpec  # says which side is truncated

    @cached_property
    def sizes(self) -> NDArray[np.integer]:
        return np.minimum(self.corpus.sizes, self.max_length)

    def __len__(self) -> int:
        return len(self.corpus)

    def __getitem__(self, index: int) -> Ints:
        return truncate_sentence(self.corpus[index], self.max_length, self.frame)


def truncate_sentence(tokens: Ints, max_length: int, frame: FrameSpec) -> Ints:
    """A B C </s>, 3  ->  A B </s>"""
    return tokens if len(tokens) <= max_length else np.append(truncate(tokens[:-1], max_length - 1, frame), tokens[-1])


def truncate_corpus(corpus: Corpus, max_length: int, frame: FrameSpec) -> Corpus | TruncatedCorpus:
    """Return `corpus` itself if it fits, which costs no memory."""
    return corpus if corpus.sizes.max() <= max_length else TruncatedCorpus(corpus, max_length, frame)
