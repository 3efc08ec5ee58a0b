"""Input text that is measured once and then read again in parts, so that it never has to fit in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import batched, chain, compress, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mass.errors import UserError
from mass.prepare.duplicates import Keys, compute_keys
from mass.prepare.splitter import SEED
from mass.prepare.spool import Extent, Spool
from mass.text.lines import require_regular_file, require_same_length

_BLOCK_BYTES = 1 << 19
_MEASURED_BLOCK_LINES = 512
_MAX_KEY_CHARACTERS = 1 << 20  # normalization copies a text several times

Block = tuple[list[str], ...]  # the same records in each column
Row = tuple[int, Sequence[str]]  # a line number, and a text for each column


@dataclass(frozen=True, eq=False)
class Segment:
    """The texts that one file contributes to a column."""

    name: str
    read: Callable[[], Iterator[str]]  # from the start; it may yield more texts than `sizes` has
    sizes: NDArray[np.int32]  # [lines] in bytes; 0 for a blank line
    keys: Keys  # [lines]
    line_numbers: NDArray[np.int32] | None = None  # [lines] unless they count from 1
    line_unit: str = "line"

    @classmethod
    def from_lines(cls, path: Path, read: Callable[[], Iterator[str]]) -> "Segment":
        require_regular_file(path)
        return cls(str(path), read, *_join_measures(map(_measure_block, batched(read(), _MEASURED_BLOCK_LINES))))

    @classmethod
    def from_texts(cls, name: str, texts: Sequence[str], line_unit: str) -> "Segment":
        return cls(name, partial(iter, texts), *_measure_block(texts), line_unit=line_unit)

    def truncate(self, count: int | None) -> "Segment":
        return replace(self, sizes=self.sizes[:count], keys=self.keys[:count])

    def require_text(self, form: str = "one sentence per line") -> "Segment":
        """`form` tells the user what the file should contain."""
        if not self.sizes.any():
            raise UserError(f"{self.name} holds no text. It needs {form}.")
        return self

    def locate(self, index: int) -> str:
        return f"{self.name}, {self.line_unit} {index + 1 if self.line_numbers is None else self.line_numbers[index]}"


def spool_rows(spool: Spool, name: str, rows: Iterable[Row], line_unit: str = "line") -> list[Segment]:
    """Read `rows` once, and return a segment for each of their columns; none if there are no rows."""
    line_blocks, blocks = [], list[list[tuple[Extent, tuple[NDArray[np.int32], Keys]]]]()
    for block in batched(rows, _MEASURED_BLOCK_LINES):
        lines, texts = zip(*block, strict=True)
        line_blocks.append(np.array(lines, np.int32))
        blocks.append([(spool.write(column), _measure_block(column)) for column in zip(*texts, strict=True)])
    segments, line_numbers = [], np.concatenate(line_blocks) if blocks else None
    for column_blocks in zip(*blocks, strict=True):
        extents, measures = zip(*column_blocks, strict=True)
        segments.append(Segment(name, partial(spool.read, extents), *_join_measures(measures), line_numbers, line_unit))
    return segments


def join_names(files: Iterable[Path | str]) -> str:
    """Return one name for several files, for a message."""
    first, *others = dict.fromkeys(map(str, files))
    return " + ".join([first, *others]) if len(others) < 3 else f"{first} + {len(others):,} other files"


def count_aligned_lines(names: Sequence[str], sizes: Sequence[NDArray[np.integer]]) -> int:
    """Return the number of records in files that match line for line, apart from blank lines at their ends."""
    counts = list(map(len, sizes))
    if len(set(counts)) > 1 and len(ends := {len(np.trim_zeros(own, "b")) for own in sizes}) == 1:
        return ends.pop()
    require_same_length(list(zip(names, counts, strict=True)))
    return counts[0]


def _measure_block(lines: Sequence[str]) -> tuple[NDArray[np.int32], Keys]:
    stripped = list(map(str.strip, lines))
    sizes = list(map(len, map(str.encode, stripped)))
    if max(sizes) > _MAX_KEY_CHARACTERS:
        stripped = [line[:_MAX_KEY_CHARACTERS] for line in stripped]
    return np.array(sizes, np.int32), compute_keys(stripped)


def _join_measures(measures: Iterable[tuple[NDArray[np.int32], Keys]]) -> tuple[NDArray[np.int32], Keys]:
    sizes, keys = zip((np.zeros(0, np.int32), np.zeros(0, np.int64)), *measures, strict=True)
    return np.concatenate(sizes), np.concatenate(keys)


@dataclass(frozen=True, eq=False)
class Column:
    """The lines of one language, or one field of the records, from one or more files."""

    lang: str
    segments: Sequence[Segment]

    @property
    def name(self) -> str:
        return join_names(segment.name for segment in self.segments)

    @cached_property
    def sizes(self) -> NDArray[np.int32]:
        return _concatenate([segment.sizes for segment in self.segments])

    @cached_property
    def keys(self) -> Keys:
        return _concatenate([segment.keys for segment in self.segments])

    def locate(self, index: int) -> str:
        """Return the file and line of the text at `index`, for a message."""
        for segment in self.segments:
            if index < len(segment.sizes):
                return segment.locate(index)
            index -= len(segment.sizes)
        raise IndexError(index)

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(islice(segment.read(), len(segment.sizes)) for segment in self.segments)


def _concatenate[Scalar: np.generic](arrays: Sequence[NDArray[Scalar]]) -> NDArray[Scalar]:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


@dataclass(frozen=True, eq=False)
class Source:
    """Some of the records of columns that match line for line: sentence pairs, or single sentences."""

    columns: tuple[Column, ...]
    chosen: NDArray[np.bool_]  # [lines]

    @classmethod
    def from_segments(cls, langs: Sequence[str], files: Sequence[Sequence[Segment]]) -> "Source":
        """`files` has, for each input, one segment for each of `langs`."""
        columns = tuple(map(Column, langs, zip(*files, strict=True)))
        return cls(columns, np.ones(len(columns[0].sizes), dtype=bool))

    def __len__(self) -> int:
        return int(self.chosen.sum())

    @property
    def name(self) -> str:
        return " and ".join(dict.fromkeys(column.name for column in self.columns))

    @property
    def langs(self) -> list[str]:
        return [column.lang for column in self.columns]

    @property
    def size(self) -> int:
        """Bytes of text."""
        return sum(int(column.sizes.sum(where=self.chosen, dtype=np.int64)) for column in self.columns)

    def get_keys(self) -> list[Keys]:
        """Return the keys of the chosen records in each column."""
        return [column.keys[self.chosen] for column in self.columns]

    def sides(self) -> list["Source"]:
        return [replace(self, columns=(column,)) for column in self.columns]

    def only(self, lines: NDArray[np.intp]) -> "Source":
        chosen = np.zeros_like(self.chosen)
        chosen[lines] = True
        return replace(self, chosen=chosen)

    def select(self, mask: NDArray[np.bool_]) -> "Source":
        """`mask` has an entry for each chosen record."""
        chosen = self.chosen.copy()
        chosen[self.chosen] = mask
        return replace(self, chosen=chosen)

    def without_blanks(self) -> "Source":
        chosen = np.logical_and.reduce([self.chosen, *(column.sizes > 0 for column in self.columns)])
        if not chosen.any():
            raise UserError(f"{self.name}: every record has a blank line, so there is nothing to train on.")
        return replace(self, chosen=chosen)

    def sample(self, count: int) -> "Source":
        """That many records at random, the same ones on every run."""
        if count >= len(self):
            return self
        return self.only(np.random.default_rng(SEED).choice(np.flatnonzero(self.chosen), count, replace=False))

    def lines(self) -> Iterator[str]:
        """Of a source with one column."""
        (column,) = self.columns
        return compress(column, self.chosen.tobytes())

    def blocks(self) -> Iterator[Block]:
        """The records in file order, in blocks large enough to be worth sending to another process."""
        readers = [side.lines() for side in self.sides()]
        left = len(self)
        step = max(1, _BLOCK_BYTES * left // max(self.size, left, 1))
        while count := min(step, left):
            block = tuple(list(islice(reader, count)) for reader in readers)
            if any(len(lines) != count for lines in block):
                raise UserError(f"{self.name} changed while being read. Run the command again.")
            left -= count
            yield block
