"""Whether double quotes in a delimited file enclose fields or are part of the text."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

from mass.data.cells import normalize_name
from mass.data.grid import Row
from mass.data.table import HeaderPredicate
from mass.text.lines import split_lines
from mass.text.numbers import parse_number

# Text without quotes, and quoted fields that start and end at a tab or a line break.
_VALID_TSV = re.compile(r'(?:[^"]++|(?<![^\t\n])"(?:[^"]++|"")*+"(?![^\t\r\n]))*+')
_OPEN_FIELD = re.compile(r'(?<![^\t\n])"(?:[^"]++|"")*+')  # continues in the next chunk
_ALL_QUOTED = re.compile(r'"[^\t]*"(\t"[^\t]*")+')
_MAX_CLASS_COUNT = 1000
_MAX_SUSPECT_COUNT = 1000
_MIN_ROWS_PER_CLASS = 5


def is_validly_quoted(read_chunks: Callable[[], Iterator[str]], is_header: HeaderPredicate) -> bool:
    """Return whether a TSV file is what a CSV writer gives: each quote encloses a field or is doubled inside one."""
    first_line = next((line for chunk in read_chunks() for line in split_lines(chunk) if line.strip()), "")
    has_quoted_header = '"' in first_line and is_header(keys := list(map(normalize_name, first_line.split("\t"))))
    if has_quoted_header and first_line.endswith('"') and not keys[0].isdecimal():
        return True
    pending, has_quotes, has_escapes, has_line_breaks = "", False, False, False
    for chunk in read_chunks():
        if not pending and '"' not in chunk:
            continue
        if pending and '"' not in chunk:  # a field of more than one chunk
            return False
        text, has_quotes = pending + chunk, True
        end = match.end() if (match := _VALID_TSV.match(text)) else 0
        if (pending := text[end:]) and not _OPEN_FIELD.fullmatch(text, end):
            return False
        if not has_escapes:
            parts = text[:end].split('"')  # the odd ones are inside quotes
            has_escapes, has_line_breaks = "" in parts[2:-1:2], has_line_breaks or "\n" in "".join(parts[1::2])
    if pending or not has_quotes:
        return False
    if has_line_breaks and not has_escapes and not _ALL_QUOTED.fullmatch(first_line):
        # An opening quote in one row and an inch sign in a later one are valid too, but then each line is a record.
        lines = chain.from_iterable(map(split_lines, read_chunks()))
        return len({line.count("\t") for line in lines if line.strip()}) > 1
    return True


def find_stray_quote(rows: Iterable[Row], delimiter: str, column_count: int) -> tuple[int, int] | None:
    """Return the first and last line of a quoted field that seems to have absorbed other records.

    A genuine multi-line text may also have the right number of commas in each line. So the lines must fit the other
    columns' values, or else the file must give no sign that its writer quotes line breaks.
    """
    values: list[set[str]] = [set() for _ in range(column_count)]
    suspects: list[tuple[int, int, int, list[list[str]]]] = []  # first line, last line, column, absorbed records
    row_count, has_genuine_field = 0, False
    for line, cells in rows:
        if len(cells) != column_count:
            continue
        row_count += 1
        for index, cell in enumerate(cells):
            if "\n" not in cell:
                if len(values[index]) <= _MAX_CLASS_COUNT:
                    values[index].add(cell.strip()[:100])
            elif (records := _split_records(cells, index, delimiter)) is None:
                has_genuine_field = True
            elif len(suspects) < _MAX_SUSPECT_COUNT:
                suspects.append((line, line + cell.count("\n"), index, records))
    for first_line, last_line, quoted_index, records in suspects:
        fits = [
            _fits_column(record[index].strip()[:100], values[index], row_count)
            for record in records
            for index in range(column_count)
            if index != quoted_index
        ]
        is_prose = any(cell.startswith(" ") for record in records for cell in record)
        if all(fits) or not (False in fits or has_genuine_field or is_prose):
            return first_line, last_line
    return None


def _split_records(cells: Sequence[str], index: int, delimiter: str) -> list[list[str]] | None:
    """Return the row's lines as records, with the quotes around column `index` taken as text, if all are complete."""
    if '"' in cells[index]:  # a doubled quote, which only a CSV writer produces
        return None
    lines = [line for line in split_lines(cells[index]) if line.strip()]
    if len(lines) < 2:
        return None
    records = list(csv.reader(io.StringIO("\n".join(lines).replace("\r", " ")), delimiter=delimiter))
    records[0], records[-1] = [*cells[:index], *records[0]], [*records[-1], *cells[index + 1 :]]
    return records if all(len(record) == len(cells) for record in records) else None


def _fits_column(value: str, column: set[str], row_count: int) -> bool | None:
    """Return whether `value` belongs among the distinct values `column`, or None if they allow no conclusion."""
    if value in column:
        return True
    if (filled := column - {""}) and all(parse_number(other) is not None for other in filled):
        return parse_number(value) is not None
    is_categorical = len(column) <= _MAX_CLASS_COUNT and row_count >= _MIN_ROWS_PER_CLASS * len(column)
    return False if is_categorical else None
