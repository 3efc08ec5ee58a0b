"""A corpus read as running text and cut into samples, where fairseq's TokenBlockDataset would cut it."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mass.example import Ints
from mass.store.compact import narrow
from mass.store.corpus import Corpus

BreakMode = Literal["none", "complete", "complete_doc", "eos"]

_BLANK_LINE = 1  # its size: only the end token


@dataclass(frozen=True)
class Cut:
    mode: BreakMode
    longest: int  # a sentence that is longer becomes a sample by itself, except in the mode "none"
    shortest: int = 1  # shorter samples are left out

    def apply(self, corpus: Corpus) -> Corpus:
        """The result shares the corpus's ids."""
        starts, sizes = self._bounds(corpus)
        kept = sizes >= self.shortest
        return _Samples(corpus.ids, narrow(starts[kept]), sizes[kept], corpus.id_offset, cut=self, whole=corpus)

    def _bounds(self, corpus: Corpus) -> tuple[Ints, NDArray[np.integer]]:
        """The samples' starts and sizes."""
        if self.mode == "eos":
            return corpus.starts_of(), corpus.sizes
        if self.mode == "none":
            cuts = np.arange(0, len(corpus.ids), self.longest)
            return cuts, np.minimum(self.longest, len(corpus.ids) - cuts)
        blanks = np.flatnonzero(corpus.sizes == _BLANK_LINE).tolist() if self.mode == "complete_doc" else []
        ends = np.cumsum(corpus.sizes, dtype=np.int64)
        firsts, lasts, first = [], [], 0
        for document_end in [*blanks, len(corpus)]:
            while first < document_end:
                fitting = int(ends.searchsorted(corpus.start_of(first) + self.longest, side="right"))
                firsts.append(first)
                first = min(max(fitting, first + 1), document_end)
                lasts.append(first - 1)
            first = document_end + 1
        starts = corpus.starts_of(np.array(firsts, np.int64))
        return starts, ends[lasts] - starts


@dataclass(frozen=True, eq=False, kw_only=True)
class _Samples(Corpus):
    cut: Cut
    whole: Corpus

    def __reduce__(self) -> tuple[Any, ...]:
        # A spawned loader process cuts again instead of receiving a copy of the ids.
        return self.cut.apply, (self.whole,)
