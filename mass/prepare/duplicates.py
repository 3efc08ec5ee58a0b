"""Finding records that share a text, from one 64-bit key for each text."""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.int64]  # valid within one process, and only for comparing with `==`

_MULTIPLIER = np.int64(0x2545F4914F6CDD1D)  # odd, so multiplication modulo 2**64 loses no bits
_normalize = partial(unicodedata.normalize, "NFKC")


def compute_keys(stripped_texts: Iterable[str]) -> Keys:
    """Return keys that are equal for texts that differ only in case, whitespace or Unicode normalization."""
    folded = map(str.casefold, map(_normalize, stripped_texts))
    # Splitting is slow, and the space is the only printable whitespace character.
    keys = [hash(" ".join(text.split()) if "  " in text or not text.isprintable() else text) for text in folded]
    return np.array(keys, np.int64)


def combine_keys(columns: Sequence[Keys]) -> Keys:
    """Return one key for each record, which depends on the order of its texts."""
    combined = columns[0]
    for column in columns[1:]:
        combined = combined * _MULTIPLIER + column
    return combined


def find_members(keys: Keys, candidates: Keys) -> NDArray[np.bool_]:
    """Like `np.isin(keys, candidates)`, without its stable sort of both arrays."""
    if not len(candidates):
        return np.zeros(len(keys), bool)
    ordered = np.sort(candidates)
    return ordered.take(ordered.searchsorted(keys), mode="clip") == keys


def count_distinct(keys: Keys) -> int:
    ordered = np.sort(keys)
    return len(keys) - int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def find_groups(columns: Sequence[Keys]) -> NDArray[np.intp]:
    """Number the connected components of records that share a key in any of `columns`, in order of first record."""
    record_count, keys = len(columns[0]), np.concatenate(columns)
    ordered = np.sort(keys)
    positions = np.flatnonzero(find_members(keys, ordered[1:][ordered[1:] == ordered[:-1]]))
    del ordered
    positions = positions[np.argsort(keys[positions])]
    is_edge = keys[positions[1:]] == keys[positions[:-1]]
    left, right = positions[:-1][is_edge] % record_count, positions[1:][is_edge] % record_count
    del keys, positions

    # Each round attaches every root to its smallest neighbouring root, and then compresses the paths.
    roots = np.arange(record_count)
    while (is_open := roots[left] != roots[right]).any():
        left, right = roots[left[is_open]], roots[right[is_open]]
        np.minimum.at(roots, np.maximum(left, right), np.minimum(left, right))
        while not np.array_equal(compressed := roots[roots], roots):
            roots = compressed
    return (np.cumsum(roots == np.arange(record_count)) - 1)[roots]
