"""Sheets of Excel and OpenDocument workbooks."""

import io
import logging
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import batched, chain
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from mass.data.cells import format_value, normalize_name
from mass.data.files import get_suffix
from mass.data.grid import Block, GridTable, Row, count_filled, find_header, get_head
from mass.data.table import HeaderPredicate
from mass.errors import UserError
from mass.text.lines import open_binary

logger = logging.getLogger(__name__)

_BLOCK_ROW_COUNT = 512


class WorkbookTable(GridTable):
    """One sheet. calamine keeps it in memory; the format limits it to 1,048,576 rows."""

    format, line_unit = "xlsx", "row"

    def __init__(self, path: Path, sheet: str | None, is_header: HeaderPredicate, *, assume_header: bool) -> None:
        self.path = path
        with open_binary(path) as stream:
            content = io.BytesIO(stream.read())
        try:
            self._sheet = self._select_sheet(CalamineWorkbook.from_filelike(content), sheet, is_header)
        except CalamineError as error:
            raise UserError(
                f"{path} is not a readable workbook ({error}). Save it again as .xlsx without a password, or give it "
                "the suffix of its actual format."
            ) from None
        self._find_layout(_get_sheet_head(self._sheet), is_header, assume_header=assume_header)

    def _select_sheet(self, workbook: CalamineWorkbook, name: str | None, is_header: HeaderPredicate) -> CalamineSheet:
        metadata = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        names = [sheet.name for sheet in metadata]
        load_sheet = partial(workbook.get_sheet_by_name, load_merged_cells=get_suffix(self.path) != ".ods")
        if name is not None:
            matches = [actual for actual in names if normalize_name(actual) == normalize_name(name)]
            if not matches and name.isdecimal() and 1 <= int(name) <= len(names):
                matches = [names[int(name) - 1]]
            if not matches:
                raise UserError(f"{self.path} has no sheet {name!r}. Pass --sheet with one of {_format_names(names)}.")
            return load_sheet(matches[0])
        sheets = {name: load_sheet(name) for name in names}
        heads = {name: head for name, sheet in sheets.items() if (head := _get_sheet_head(sheet))}
        if not heads:
            raise UserError(f"{self.path} holds no records.")
        visible = [
            sheet.name for sheet in metadata if sheet.name in heads and sheet.visible == SheetVisibleEnum.Visible
        ]
        candidates = visible or list(heads)
        if len(named := [name for name in candidates if find_header(heads[name], is_header) is not None]) == 1:
            # A sheet as wide as the one with the header may continue it. Narrower ones are notes.
            candidates = [name for name in candidates if _get_width(heads[name]) == _get_width(heads[named[0]])]
        if len(candidates) > 1:
            raise UserError(f"{self.path} has data in the sheets {_format_names(candidates)}. Choose one with --sheet.")
        if others := [name for name in heads if name != candidates[0]]:
            logger.info(f"{self.path}: reading the sheet {candidates[0]!r}, not {_format_names(others)} (see --sheet)")
        return sheets[candidates[0]]

    def _read_blocks(self) -> Iterator[Block]:
        return _read_text_blocks(self._sheet, fills_merged_cells=get_suffix(self.path) != ".ods")

    def read_raw_rows(self) -> Iterator[Sequence[Any]]:
        rows = enumerate(_read_values(self._sheet), start=1)
        for line in chain.from_iterable(lines for lines, _ in self._read_record_blocks()):
            values = next(values for number, values in rows if number == line)
            yield [int(value) if _is_whole(value) else value for value in values]


def _is_whole(value: object) -> bool:
    return isinstance(value, float) and format_value(value).lstrip("-").isdecimal()


def _read_values(sheet: CalamineSheet) -> Iterator[list[Any]]:
    """Yield the rows from cell A1 on, so that row and column numbers are those that a spreadsheet shows."""
    if sheet.start is None or sheet.end is None:
        return
    for values in sheet.iter_rows(empty_as_none=True):
        yield [None] * (sheet.end[1] + 1 - len(values)) + values


def _read_text_blocks(sheet: CalamineSheet, *, fills_merged_cells: bool = False) -> Iterator[Block]:
    rows: Iterator[list[str]] = (list(map(format_value, values)) for values in _read_values(sheet))
    if fills_merged_cells and (ranges := sheet.merged_cell_ranges):
        rows = _fill_merged_cells(rows, {start: end[0] for start, end in ranges})
    batches = enumerate(batched(rows, _BLOCK_ROW_COUNT))
    return (
        (range(index * _BLOCK_ROW_COUNT + 1, index * _BLOCK_ROW_COUNT + 1 + len(batch)), list(batch))
        for index, batch in batches
    )


def _fill_merged_cells(rows: Iterator[list[str]], last_rows: dict[tuple[int, int], int]) -> Iterator[list[str]]:
    """Repeat a vertically merged cell in each non-blank row that it covers. `last_rows` is keyed by its first cell."""
    active: dict[int, tuple[int, str]] = {}  # by column: last row index, value
    for row_index, cells in enumerate(rows):
        is_blank = not count_filled(cells)
        for column, cell in enumerate(cells):
            if (row_index, column) in last_rows:
                active[column] = last_rows[row_index, column], cell
            elif column in active and row_index <= active[column][0] and not is_blank:
                cells[column] = active[column][1]
        yield cells


def _get_sheet_head(sheet: CalamineSheet) -> list[Row]:
    return get_head(_read_text_blocks(sheet))


def _get_width(head: Sequence[Row]) -> int:
    return max(count_filled(cells) for _, cells in head)


def _format_names(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names))
