"""Every occurrence of every concept in a corpus, nested and overlapping ones included."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mass.concepts.marks import LONGEST, marks_of
from mass.concepts.words import Speller, Words
from mass.example import Ints
from mass.store.corpus import Corpus
from mass.workers import map_in_order

_BLOCK_TOKENS = 1 << 17
_NONE = 255  # above every stage


class Matches(NamedTuple):
    patterns: Ints
    firsts: Ints  # words
    lasts: Ints


class Matcher:
    def __init__(self, patterns: Sequence[bytes]) -> None:
        from ahocorasick_rs import BytesAhoCorasick, Implementation

        self.patterns = patterns
        # With its spaces, a pattern matches whole words only. A full table for a million patterns takes gigabytes.
        spaced = (b" %b " % pattern for pattern in patterns)
        self._automaton = BytesAhoCorasick(spaced, implementation=Implementation.ContiguousNFA)

    def __call__(self, words: Words) -> Matches:
        found = self._automaton.find_matches_as_indexes(words.text, overlapping=True)
        patterns, starts, stops = np.fromiter(chain.from_iterable(found), np.int64, 3 * len(found)).reshape(-1, 3).T
        firsts, lasts = (words.offsets.searchsorted(at, "right") - 1 for at in (starts, stops - 2))
        return Matches(patterns, firsts, lasts)

    def __reduce__(self) -> tuple[Any, ...]:
        return Matcher, (self.patterns,)


def count_concepts(corpus: Corpus, speller: Speller, names: Sequence[str], workers: int | None) -> tuple[Ints, int]:
    """How often each concept occurs, and how many words there are. One of more than `LONGEST` words never does."""
    matcher, pattern_of = _lexicon(speller, names)
    counts, total = np.zeros(len(matcher.patterns) + 1, np.int64), 0
    for patterns, seen, words in _by_block(partial(_count, speller, matcher), corpus, workers):
        counts[patterns] += seen
        total += words
    return counts[pattern_of], total


def mark_corpus(
    corpus: Corpus, speller: Speller, stages: Mapping[str, int], last: int, workers: int | None
) -> Iterator[tuple[Corpus, Ints]]:
    """Block by block: the marks, and for each stage from 0 how many tokens it is the first to cover."""
    matcher, pattern_of = _lexicon(speller, list(stages))
    pattern_stages = np.full(len(matcher.patterns) + 1, last, np.uint8)
    np.minimum.at(pattern_stages, pattern_of, np.array(list(stages.values()), np.uint8))
    return _by_block(partial(_mark, speller, matcher, pattern_stages, last), corpus, workers)


def _lexicon(speller: Speller, names: Sequence[str]) -> tuple[Matcher, Ints]:
    """With the pattern of each name, or -1. Names that are spelled alike share one."""
    patterns: dict[bytes, int] = {}
    pattern_of = [
        patterns.setdefault(text, len(patterns)) if text and text.count(b" ") < LONGEST else -1
        for text in map(speller.spell, names)
    ]
    return Matcher(list(patterns)), np.array(pattern_of, np.int64)


def _by_block[Result](work: Callable[[Ints, Ints], Result], corpus: Corpus, workers: int | None) -> Iterator[Result]:
    """`work` takes the ids and the sizes of some whole sentences."""
    starts = corpus.starts_of()
    firsts = np.unique(starts.searchsorted(np.arange(0, starts[-1] + 1, _BLOCK_TOKENS)))
    return map_in_order(partial(_on_block, work, corpus), pairwise([*firsts.tolist(), len(corpus)]), workers)


def _on_block[Result](work: Callable[[Ints, Ints], Result], corpus: Corpus, sentences: tuple[int, int]) -> Result:
    start, sizes = corpus.start_of(sentences[0]), corpus.sizes[slice(*sentences)].astype(np.int64)
    return work(corpus.ids[start : start + sizes.sum()].astype(np.int64) - corpus.id_offset, sizes)


def _count(speller: Speller, matcher: Matcher, ids: Ints, _: Ints) -> tuple[Ints, Ints, int]:
    words = speller.words(ids)
    patterns, counts = np.unique(matcher(words).patterns, return_counts=True)
    return patterns, counts, int(words.is_text.sum())


def _mark(
    speller: Speller, matcher: Matcher, pattern_stages: NDArray[np.uint8], last: int, ids: Ints, sizes: Ints
) -> tuple[Corpus, Ints]:
    words = speller.words(ids)
    patterns, firsts, lasts = matcher(words)
    stages = np.full((len(words.offsets), LONGEST), _NONE, np.uint8)
    stages[words.is_text, 0] = last
    np.minimum.at(stages.reshape(-1), firsts * LONGEST + lasts - firsts, pattern_stages[patterns])

    earliest = stages.min(axis=1)  # of the units that cover each word
    for back in range(1, LONGEST):
        np.minimum(earliest[back:], stages[:-back, back:].min(axis=1), out=earliest[back:])
    covered = np.bincount(earliest, np.diff(words.bounds), last + 1)[: last + 1].astype(np.int64)
    stages[stages == _NONE] = 0
    return Corpus(marks_of(stages, words.bounds), sizes.cumsum() - sizes, sizes), covered
