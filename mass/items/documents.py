"""Running text in blocks of whole documents, for planning. A plan needs many numbers for each sentence of a block,
and keeps only a few narrow ones for each item."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mass.example import Ints
from mass.items.plan import Text
from mass.items.running import RunningText
from mass.objectives.runs import positions_of
from mass.store import compact

DOCS_LAYOUT = "Write one sentence on each line, with a blank line between documents, and use `mass prepare docs`."


@dataclass(frozen=True, eq=False)
class Documents:
    """Some documents of a running text. A place is an index into their tokens, the special ones included."""

    running: RunningText
    lines: Ints  # [sentences] of the corpus
    offsets: Ints  # [sentences + 1] the place where each starts
    opens: NDArray[np.bool_]  # [sentences] whether it is the first of its document

    @classmethod
    def blocks(cls, text: Text, running: RunningText, *, interleaved: bool = False) -> Iterator["Documents"]:
        """In order, or else each with documents from all over the text: at least two, if the text has as many."""
        _check_sentences(text, running)
        for lines, numbers in _blocks_of_lines(running, interleaved):
            lengths = running.corpus.sizes[lines].astype(np.int64) - 1
            kept = lengths > 0 if running.longest is None else (lengths > 0) & (lengths <= running.longest)
            if kept.any():
                opens = np.diff(numbers[kept], prepend=-1) > 0
                lengths = lengths[kept] + (opens & (running.start_token is not None))
                lengths += np.roll(opens, -1) & running.is_ended
                yield cls(running, lines[kept], np.concatenate(((0,), lengths.cumsum())), opens)

    @cached_property
    def bounds(self) -> Ints:
        """`[documents + 1]`: the first sentence of each."""
        return np.append(np.flatnonzero(self.opens), len(self.opens))

    @property
    def size(self) -> int:
        return int(self.offsets[-1])

    def numbers(self) -> Ints:
        """`[sentences]`: the document of each."""
        return self.opens.cumsum() - 1

    def locate(self, places: Ints) -> tuple[Ints, Ints]:
        """The line and the tokens to skip, from which `RunningText.read` reads on."""
        sentences = self._sentences_at(places)
        return self.lines[sentences], places - self.offsets[sentences]

    def tokens_at(self, places: Ints) -> Ints:
        corpus, start_token, sentences = self.running.corpus, self.running.start_token, self._sentences_at(places)
        skips = places - self.offsets[sentences] - (self.opens[sentences] & (start_token is not None))
        tokens = corpus.ids[corpus.starts_of(self.lines[sentences]) + skips].astype(np.int64) - corpus.id_offset
        return tokens if start_token is None else np.where(skips < 0, start_token, tokens)

    def _sentences_at(self, places: Ints) -> Ints:
        return self.offsets.searchsorted(places, "right") - 1


def _check_sentences(text: Text, running: RunningText) -> None:
    sizes, longest = running.corpus.sizes, running.longest
    if not (sentences := np.count_nonzero(sizes > 1)):
        text.refuse("all its lines are blank.")
    if longest is not None:
        dropped, too_long = np.count_nonzero(sizes > longest + 1), f"longer than {longest} tokens"
        if dropped == sentences:
            text.refuse(f"every sentence is {too_long}. Allow longer samples, or split the lines. {DOCS_LAYOUT}")
        text.report(dropped, sentences, f"sentences are dropped as {too_long}")


def _blocks_of_lines(running: RunningText, interleaved: bool) -> Iterator[tuple[Ints, Ints]]:
    """Each block's lines, and a number for each that rises with its document."""
    sizes = running.corpus.sizes
    if running.by_line:
        for block in compact.blocks(len(sizes)):
            lines = np.arange(block.start, block.stop)
            yield lines, lines
        return
    edges = running.corpus.documents()
    count = max(1, min(len(sizes) // compact.BLOCK, len(edges) // 2))
    for part in (edges[first::count] for first in range(count)) if interleaved else np.array_split(edges, count):
        firsts, counts = part[:, 0], part[:, 1] - part[:, 0]
        yield positions_of(firsts, counts), firsts.repeat(counts)


def follow(successors: Ints) -> Ints:
    """The sentences that are reached from the first, given for each the later one that comes after it.

    Packing is sequential. Working out for all sentences at once what would follow them leaves only this walk.
    """
    reached = np.zeros(len(successors), bool)
    jumps, marks, sentence, end = successors.data, reached.data, 0, len(successors)
    while sentence < end:
        marks[sentence] = True
        sentence = jumps[sentence]
    return np.flatnonzero(reached)
