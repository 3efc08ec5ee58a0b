"""Span corruption (T5, Raffel et al. 2020): sentinels stand for removed spans, and the decoder writes the spans."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from mass.example import Example, Ints
from mass.objectives.frame import framed
from mass.objectives.runs import insert, replace_runs, runs_of
from mass.objectives.select import Select, Selection
from mass.objectives.translation import translation
from mass.spec import FrameSpec
from mass.vocab import Vocab

CLOSING_TOKENS = 2  # of a target: the last sentinel and the end token


@dataclass(frozen=True)
class SentinelSpans:
    """Spans that touch share a sentinel. A piece is taken as it is: it already has the special tokens it needs.

    <s> A [B C] D [E] F </s>  ->  encoder  <s> A <0> D <1> F </s>,  predicts  <0> B C <1> E <2> </s>
    """

    vocab: Vocab
    frame: FrameSpec
    select: Select
    target_limit: int

    def __call__(self, piece: Ints, rng: Generator, chosen: Selection | None = None) -> Example:
        at = (chosen or self.select(piece, rng)).at
        starts, lengths = runs_of(at)
        room, most_runs = self.target_limit - self.frame.target_start - CLOSING_TOKENS, len(self._sentinels) - 1
        if len(at) + len(starts) > room or len(starts) > most_runs:
            starts, lengths = _fewer_runs(starts, lengths, room, most_runs, rng)
        source, removed = replace_runs(piece, starts, lengths, self._sentinels[: len(starts)])
        # The last two of these places are both the end, for the closing tokens.
        places = np.zeros(len(starts) + CLOSING_TOKENS, np.int64)
        places[1:-1], places[-1] = lengths.cumsum(), len(removed)
        fillers = np.empty_like(places)
        fillers[:-1], fillers[-1] = self._sentinels[: len(starts) + 1], self.vocab.eos
        plain = translation(source, insert(removed, places, fillers), self.vocab)
        return framed(plain, self._target_frame, self.vocab, self.vocab)

    @cached_property
    def _sentinels(self) -> Ints:
        return np.array(self.vocab.sentinels)

    @cached_property
    def _target_frame(self) -> FrameSpec:
        return replace(self.frame, source_start=False)


def _fewer_runs(starts: Ints, lengths: Ints, room: int, most_runs: int, rng: Generator) -> tuple[Ints, Ints]:
    """A random part of the runs that fits the target, each with its sentinel. The others stay in the source."""
    lengths = np.minimum(lengths, room - 1)
    order = rng.permutation(len(starts))[:most_runs]
    kept = np.sort(order[(lengths[order] + 1).cumsum() <= room])
    return starts[kept], lengths[kept]
