"""Text that is already split into tokens, counted and numbered a block at a time for fairseq-preprocess."""

from collections import Counter
from collections.abc import Generator, Mapping
from functools import partial
from itertools import chain, repeat
from pathlib import Path

import numpy as np

from mass.store.corpus import Corpus
from mass.text.lines import read_blocks
from mass.workers import map_in_order

_UNLISTED = -1


def count_tokens(path: Path, workers: int) -> Counter[str]:
    counts = Counter[str]()
    for block_counts in map_in_order(_count_block, read_blocks(path), workers):
        counts.update(block_counts)
    return counts


def number_tokens(
    path: Path, ids: Mapping[str, int], unk: int, eos: int, workers: int
) -> Generator[tuple[Corpus, int], None, None]:
    """Blocks of sentences, each with the number of its tokens that `ids` lacks."""
    return map_in_order(partial(_number_block, ids, unk, eos), read_blocks(path), workers)


def _count_block(lines: list[str]) -> Counter[str]:
    return Counter(chain.from_iterable(map(str.split, lines)))


def _number_block(ids: Mapping[str, int], unk: int, eos: int, lines: list[str]) -> tuple[Corpus, int]:
    sentences = list(map(str.split, lines))
    sizes = np.fromiter(map(len, sentences), np.int64, len(sentences))
    found = np.fromiter(map(ids.get, chain.from_iterable(sentences), repeat(_UNLISTED)), np.int32, sizes.sum())
    is_unlisted = found == _UNLISTED
    found[is_unlisted] = unk
    return Corpus.packed(np.insert(found, sizes.cumsum(), eos), sizes + 1), int(is_unlisted.sum())
