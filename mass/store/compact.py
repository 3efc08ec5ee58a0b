"""Arrays with a number for each sentence of a large corpus: as narrow as they can be, and made block by block."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

BLOCK = 1 << 16  # numbers; enough to hide Python's overhead, and few enough for the processor's cache

# Never negative, and perhaps of a single byte: widen them before any arithmetic but a sum or a comparison.
Narrow = NDArray[np.integer]


def blocks(count: int) -> Iterator[slice]:
    return (slice(start, min(start + BLOCK, count)) for start in range(0, count, BLOCK))


def narrow(numbers: NDArray[np.integer]) -> Narrow:
    return numbers.astype(_type_for(int(numbers.max(initial=0))), copy=False)


def places_of(flags: NDArray[np.bool_]) -> Narrow:
    """As `np.flatnonzero`."""
    return np.arange(len(flags), dtype=_type_for(len(flags)))[flags]


def joined_columns(parts: Iterable[Sequence[NDArray[np.integer]]]) -> list[Narrow]:
    """Each part has some rows of every column, and is narrowed before the next is made."""
    narrowed = [[narrow(column) for column in part] for part in parts]
    return [np.concatenate(column) for column in zip(*narrowed, strict=True)]


def _type_for(highest: int) -> np.dtype[np.integer]:
    return np.min_scalar_type(highest) if highest < 2**32 else np.dtype(np.int64)  # uint64 would turn sums into floats
