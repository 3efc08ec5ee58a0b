"""Consecutive sentences of one document."""

from typing import NamedTuple

from mass.example import Ints


class Passage(NamedTuple):
    tokens: Ints  # without special tokens
    lengths: Ints  # of its sentences

    @property
    def starts(self) -> Ints:
        return self.lengths.cumsum() - self.lengths
