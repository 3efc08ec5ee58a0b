"""Tables that are grids of cells, as in CSV and workbooks: header, title rows, blank rows and a totals row."""

import logging
import math
from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, islice, repeat, takewhile
from operator import itemgetter
from typing import Any

from mass.data.cells import Cell, normalize_name, render_cell
from mass.data.table import HeaderPredicate, Table, format_count
from mass.data.totals import is_footer_row, is_totals_row
from mass.errors import UserError
from mass.text.numbers import is_integer

logger = logging.getLogger(__name__)

Row = tuple[int, list[str]]  # the number of its first line, and its cells
Block = tuple[Sequence[int], list[list[Any]]]  # line numbers, and the rows on those lines

HEAD_ROW_COUNT = 20  # non-blank rows that are searched for the header
_MAX_FOOTER_ROW_COUNT = 5  # a totals row, and the further totals and notes below it


def count_filled(cells: Iterable[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def find_header(rows: Sequence[Row], is_header: HeaderPredicate) -> int | None:
    """Return the index of the header among the first non-blank `rows`. Only titles and notes may precede it."""
    for index, (line, cells) in enumerate(rows):
        keys = list(map(normalize_name, cells))
        if is_integer(keys[0]) or not is_header(keys):
            continue
        width = count_filled(cells)
        if all(count_filled(above) < width for _, above in rows[:index]):
            is_title = width == 1 and any(names_columns(later, is_header, 2) for _, later in rows[index + 1 :])
            if not is_title:
                return index
        # Notes such as `Exported,2024-01-31` are as wide as a record, so the evidence must be stronger.
        elif line > rows[index - 1][0] + 1:
            if names_columns(cells, is_header, min(2, len(cells))):
                return index
        elif names_columns(cells, is_header, 2) and all(_is_title(above, len(cells)) for _, above in rows[:index]):
            return index
    return None


def _is_title(cells: Sequence[str], column_count: int) -> bool:
    """Return whether `cells` are not a record: too few or too many, a comment, or prose that was split at commas."""
    return len(cells) != column_count or cells[0].startswith("#") or all(cell.startswith(" ") for cell in cells[1:])


def names_columns(cells: Sequence[str], is_header: HeaderPredicate, min_count: int) -> bool:
    """Return whether at least `min_count` of `cells` are expected column names."""
    return sum(is_header([normalize_name(cell)]) for cell in cells if cell.strip()) >= min_count


class GridTable(Table):
    """A subclass supplies blocks of rows, and calls `_find_layout` when it can read them."""

    keeps_blank_rows = False
    _width_advice = ""

    @abstractmethod
    def _read_blocks(self) -> Iterator[Block]:
        """Yield every row of the file as strings."""

    def _find_layout(self, head: Sequence[Row], is_header: HeaderPredicate, *, assume_header: bool) -> None:
        """Find the header among the first non-blank rows, `head`."""
        header_index = find_header(head, is_header)
        if header_index is None and assume_header and head:
            header_index = next((index for index, (_, cells) in enumerate(head) if count_filled(cells) > 1), 0)
        self.first_line, first_cells = head[header_index or 0] if head else (1, [])
        self.column_count = len(first_cells)
        self.column_names = None if header_index is None else tuple(map(str, map(render_cell, first_cells)))
        self._header_cells = None if header_index is None else first_cells
        self._body_line = 1 if header_index is None else self.first_line + 1
        if header_index:
            logger.info(
                f"{self.locate(self.first_line)} is the header; skipped {format_count(header_index, 'row')} above it"
            )
        self._totals_line: int | None = None
        self._is_footer_checked = False

    def read_rows(
        self, indices: Sequence[int], optional: Collection[int] = ()
    ) -> Iterator[tuple[int, tuple[Cell, ...]]]:
        return self.read_texts(indices)

    def read_texts(
        self, indices: Sequence[int], optional: Collection[int] = ()
    ) -> Iterator[tuple[int, tuple[str, ...]]]:
        return chain.from_iterable(map(partial(_select_columns, indices), self._read_record_blocks()))

    def read_raw_rows(self) -> Iterator[Sequence[Any]]:
        return chain.from_iterable(rows for _, rows in self._read_record_blocks())

    def _read_body_blocks(self) -> Iterator[Block]:
        """Yield the non-blank rows below the header, in non-empty blocks."""
        for lines, rows in _drop_blank_rows(self._read_blocks()):
            if (start := bisect_left(lines, self._body_line)) < len(rows):
                yield (lines[start:], rows[start:]) if start else (lines, rows)

    def _read_record_blocks(self) -> Iterator[Block]:
        """Yield the body without a totals row. Every row has `column_count` cells."""
        return self._read_with_blank_rows() if self.keeps_blank_rows else self._read_filled_blocks()

    def _read_with_blank_rows(self) -> Iterator[Block]:
        """A blank row counts if it has the table's width. An empty line does so between the rows of one column."""
        last_line, width = self._last_record_line, self.column_count
        for block in self._read_blocks():
            rows = {
                line: self._fit_width(line, cells or [""])
                for line, cells in zip(*block, strict=True)
                if self._body_line <= line < (self._totals_line or math.inf)
                and (len(cells) == width or (width == 1 and line < last_line) or count_filled(cells))
            }
            yield list(rows), list(rows.values())

    @cached_property
    def _last_record_line(self) -> int:
        """Finding it also checks every row, and finds the totals row."""
        return max((lines[-1] for lines, _ in self._read_filled_blocks() if lines), default=0)

    def _read_filled_blocks(self) -> Iterator[Block]:
        for lines, rows in self._read_blocks_above_footer():
            if set(map(len, rows)) - {self.column_count}:
                rows = list(map(self._fit_width, lines, rows))
            if self._header_cells in rows and self.column_count > 1:
                line = lines[rows.index(self._header_cells)]
                raise UserError(f"{self.locate(line)} repeats the header. Remove it, or pass the files separately.")
            yield lines, rows

    def _fit_width(self, line: int, cells: list[str]) -> list[str]:
        """Add or remove trailing cells, if they are empty in the whole file."""
        width = self.column_count
        if len(cells) == width:
            return cells
        if count_filled(cells[width:]) or len(cells) <= self._nonempty_columns[-1]:
            raise UserError(
                f"{self.locate(line)}: found {format_count(len(cells), 'column')}, but "
                f"{self.line_unit} {self.first_line} has {width}. {self._width_advice}"
            )
        return cells[:width] + [""] * (width - len(cells))

    def _read_blocks_above_footer(self) -> Iterator[Block]:
        """Yield the body up to a totals row. The rows that may be the footer are delayed until the end of the file."""
        lines, rows = list[int](), list[list[Any]]()
        for next_lines, next_rows in self._read_body_blocks():
            if len(rows) > _MAX_FOOTER_ROW_COUNT:
                yield lines[:-_MAX_FOOTER_ROW_COUNT], rows[:-_MAX_FOOTER_ROW_COUNT]
            lines, rows = [*lines[-_MAX_FOOTER_ROW_COUNT:], *next_lines], rows[-_MAX_FOOTER_ROW_COUNT:] + next_rows
        if not self._is_footer_checked:
            self._totals_line = self._find_totals_line(list(zip(lines, rows, strict=True))[-_MAX_FOOTER_ROW_COUNT:])
            self._is_footer_checked = True
        count = bisect_left(lines, self._totals_line or math.inf)
        yield lines[:count], rows[:count]

    def _find_totals_line(self, last_rows: list[Row]) -> int | None:
        footer = list(takewhile(lambda row: is_footer_row(row[1]), reversed(last_rows)))
        while footer:
            line, cells = footer.pop()
            rows = (row for block in self._read_body_blocks() for row in zip(*block, strict=True))
            if is_totals_row(cells, (other for number, other in rows if number < line), self.locate(line)):
                below = f" and {format_count(len(footer), 'row')} below it" * bool(footer)
                logger.info(f"{self.locate(line)} is a totals row; skipped it{below}")
                return line
        return None

    @cached_property
    def _nonempty_columns(self) -> Sequence[int]:
        empty = {
            index
            for index in range(self.column_count)
            if not (self._header_cells and self._header_cells[index].strip())
        }
        for cells in chain.from_iterable(rows for _, rows in self._read_body_blocks()) if empty else ():
            if not (empty := {index for index in empty if index >= len(cells) or not cells[index].strip()}):
                break
        return [index for index in range(self.column_count) if index not in empty]


def get_head(blocks: Iterable[Block]) -> list[Row]:
    """Return the first non-blank rows."""
    return list(islice((row for block in _drop_blank_rows(blocks) for row in zip(*block, strict=True)), HEAD_ROW_COUNT))


def _drop_blank_rows(blocks: Iterable[Block]) -> Iterator[Block]:
    for lines, rows in blocks:
        if not (all(rows) and all(map(str.strip, map(itemgetter(0), rows)))):
            kept = [index for index, cells in enumerate(rows) if "".join(cells).strip()]
            lines, rows = [lines[index] for index in kept], [rows[index] for index in kept]
        if rows:
            yield lines, rows


def _select_columns(indices: Sequence[int], block: Block) -> Iterator[tuple[int, tuple[Any, ...]]]:
    lines, rows = block
    columns = [list(map(itemgetter(index), rows)) for index in indices]
    for index, column in enumerate(columns):
        if "\n" in (joined := "".join(column)) or "\r" in joined:
            columns[index] = list(map(render_cell, column))
    return zip(lines, zip(*columns, strict=True) if columns else repeat((), len(rows)), strict=True)
