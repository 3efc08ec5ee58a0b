"""Reading a corpus of lines as running text, with nothing in memory but the corpus's own index."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mass.example import Ints
from mass.items.plan import Text
from mass.objectives.passage import Passage
from mass.objectives.runs import positions_of
from mass.store.corpus import Corpus


@dataclass(frozen=True, eq=False)
class RunningText:
    """Sentences laid end to end, without their end tokens and without blank lines."""

    corpus: Corpus
    by_line: bool  # each line is a document; otherwise blank lines separate them
    start_token: int | None = None  # comes before each document
    is_ended: bool = False  # a document's last sentence keeps its end token
    overlap: int = 0  # tokens that each reading adds to those asked for
    longest: int | None = None  # passages leave out sentences of more tokens

    @classmethod
    def of(cls, text: Text) -> "RunningText":
        return cls(text.folder.monolingual(text.split, text.route.source), by_line=text.folder.kind != "docs")

    def read(self, line: int, skip: int, length: int) -> Ints:
        """From `skip` tokens into that line's sentence, which begins with the start token if it has one."""
        corpus, length = self.corpus, length + self.overlap
        tokens, filled = np.empty(length, np.int64), 0
        while filled < length:
            if (size := corpus.sizes.item(line) - 1) > 0:
                if self.start_token is not None and self._is_outside(line - 1):
                    if skip:
                        skip -= 1
                    else:
                        tokens[filled] = self.start_token + corpus.id_offset
                        filled += 1
                size += self.is_ended and self._is_outside(line + 1)
                start, count = corpus.start_of(line) + skip, min(size - skip, length - filled)
                tokens[filled : filled + count] = corpus.ids[start : start + count]
                filled, skip = filled + count, 0
            line += 1
        return tokens - corpus.id_offset if corpus.id_offset else tokens

    def reader_of(self, notes: Corpus) -> Callable[[int, int, int], Ints]:
        return replace(self, corpus=notes, start_token=None if self.start_token is None else 0).read

    def passage(self, line: int, count: int) -> Passage:
        """The sentences on `count` lines of one document."""
        corpus, lines = self.corpus, slice(line, line + count)
        starts, lengths = corpus.starts_of(lines), corpus.sizes[lines].astype(np.int64) - 1
        if self.longest is not None:
            starts, lengths = starts[lengths <= self.longest], lengths[lengths <= self.longest]
        return Passage(corpus.ids[positions_of(starts, lengths)].astype(np.int64) - corpus.id_offset, lengths)

    def _is_outside(self, line: int) -> bool:
        """Whether a document that holds a neighbouring line ends short of this one."""
        return self.by_line or not 0 <= line < len(self.corpus) or self.corpus.sizes.item(line) <= 1
