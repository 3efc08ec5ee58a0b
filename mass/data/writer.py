"""The one table writer. No cell that it writes is a formula in a spreadsheet."""

import codecs
import csv
import datetime
import gzip
import io
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from decimal import Decimal
from itertools import chain, count
from pathlib import Path
from typing import IO, Any

from mass.data.cells import MISSING, format_value
from mass.data.delimited import DelimitedTable
from mass.data.files import get_format, get_suffix
from mass.data.table import Table
from mass.errors import UserError
from mass.store.atomic import replacing
from mass.text.lines import is_gzipped, open_binary
from mass.text.numbers import NumberFormat, parse_number

Rows = Iterable[Sequence[Any]]

_FORMULA_START = re.compile(r"[\t\r]|\s*[-+=@]")
_MAX_SHEET_ROW_COUNT, _MAX_SHEET_COLUMN_COUNT, _MAX_CELL_LENGTH = 1_048_576, 16_384, 32_767
_MAX_SHEET_DIGIT_COUNT = 15


def check_output_path(path: Path) -> None:
    """Raise the errors of `write_table` that do not depend on the rows, so that they precede slow work."""
    if path.is_dir():
        raise UserError(f"{path} is a directory. Name a file, such as {path / 'predictions.csv'}.")
    if not path.parent.is_dir():
        raise UserError(f"Cannot write {path}: the directory {path.parent} does not exist.")
    if get_format(path) == "xlsx" and get_suffix(path) != ".xlsx":
        raise UserError(f"Cannot write {path}: the only workbook format that is written is .xlsx.")
    if get_format(path) in ("xlsx", "parquet") and is_gzipped(path):
        raise UserError(f"Cannot write {path}: this format is already compressed. Remove .gz from the name.")


def write_table(path: Path, column_names: Sequence[str] | None, rows: Rows, *, like: Table | None = None) -> None:
    """Write `rows` atomically in the format that `path` names, or else as TSV.

    Without `column_names` there is no header, and JSON and Parquet number the columns. `like` is the table that `rows`
    come from: CSV keeps its delimiter and byte order mark, and Parquet its column types.
    """
    check_output_path(path)
    table_format = get_format(path)
    with open_output(path) as stream:
        if table_format == "parquet":
            from mass.data.parquet_writer import write_parquet  # pyarrow is slow to import

            write_parquet(stream, *_name_columns(column_names, rows), getattr(like, "schema", None))
        elif table_format == "xlsx":
            if isinstance(like, DelimitedTable):
                rows = ([*map(_restore_number, row[: like.column_count]), *row[like.column_count :]] for row in rows)
            _write_workbook(stream, rows if column_names is None else chain([column_names], rows), path)
        else:
            if table_format == "csv" and like and like.format == "csv":
                stream.write(_read_utf8_bom(like.path))  # without it, Excel decodes the file as a legacy encoding
            with io.TextIOWrapper(stream, "utf-8", "backslashreplace", newline="") as text:
                if table_format in ("json", "jsonl"):
                    _write_json(text, *_name_columns(column_names, rows), is_array=table_format == "json")
                else:
                    write_delimited(text, column_names, rows, _choose_delimiter(path, like))


def write_delimited(stream: IO[str], column_names: Sequence[str] | None, rows: Rows, delimiter: str = "\t") -> None:
    # The csv module quotes only the line breaks of its terminator before Python 3.13, so CRLF is replaced afterwards.
    writer = csv.writer(_LineFeedWriter(stream), delimiter=delimiter, lineterminator="\r\n")
    all_rows = rows if column_names is None else chain([column_names], rows)
    writer.writerows(map(escape_formula, map(format_value, row)) for row in all_rows)


def escape_formula(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `text`. Numbers such as -1.5 are unchanged."""
    if not _FORMULA_START.match(text) or any(NumberFormat(separator).parse(text) is not None for separator in ".,"):
        return text
    return f"'{text}"


@contextmanager
def open_output(path: Path) -> Iterator[Any]:
    """Open `path` for atomic binary writing. A device, pipe or symbolic link is written to and not replaced."""
    is_special = path.exists() and not path.is_file()
    with nullcontext(path) if is_special else replacing(path.resolve()) as target, target.open("wb") as stream:
        if is_gzipped(path):
            with gzip.GzipFile("", "wb", fileobj=stream, mtime=0) as compressed:
                yield compressed
        else:
            yield stream


class _LineFeedWriter:
    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream

    def write(self, record: str) -> int:
        return self._stream.write(record[:-2] + "\n")


def _choose_delimiter(path: Path, like: Table | None) -> str:
    if get_suffix(path) == ".psv":
        return "|"
    if get_format(path) != "csv":
        return "\t"
    return like.delimiter if isinstance(like, DelimitedTable) and like.format == "csv" else ","


def _read_utf8_bom(path: Path) -> bytes:
    with open_binary(path) as stream:
        return codecs.BOM_UTF8 if stream.read(3) == codecs.BOM_UTF8 else b""


def _restore_number(text: str) -> str | float:
    """Return the number that `text` spells, unless that would change its form, as in 007 or 1e3."""
    number = parse_number(text) if len(text) <= _MAX_SHEET_DIGIT_COUNT else None
    return number if number is not None and text in (format_value(number), repr(number)) else text


def _name_columns(column_names: Sequence[str] | None, rows: Rows) -> tuple[list[str], Rows]:
    """Return a distinct name for each column, as the keys of JSON and Parquet must be, and `rows` again."""
    if column_names is None:
        rows = iter(rows)
        first_row = next(rows, None)
        column_names, rows = [""] * len(first_row or ()), rows if first_row is None else chain([first_row], rows)
    names: list[str] = []
    for number, name in enumerate(column_names, start=1):
        base = name or f"column_{number}"
        candidates = chain([base], (f"{base}_{suffix}" for suffix in count(2)))
        names.append(next(c for c in candidates if c not in names and (c == name or c not in column_names)))
    return names, rows


def _write_json(stream: IO[str], names: Sequence[str], rows: Rows, *, is_array: bool) -> None:
    encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=format_value)
    stream.write("[" * is_array)
    for index, row in enumerate(rows):
        record = {name: value for name, value in zip(names, row, strict=True) if value is not MISSING}
        try:
            text = encoder.encode(record)
        except ValueError:  # JSON has no NaN or infinity
            text = encoder.encode(json.loads(format_value(record), parse_constant=lambda _: None))
        stream.write(f"{',' * (index > 0)}\n{text}" if is_array else f"{text}\n")
    stream.write("\n]\n" * is_array)


def _write_workbook(stream: IO[bytes], rows: Rows, path: Path) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook(stream, {"constant_memory": True, "remove_timezone": True, "use_zip64": True}) as workbook:
        sheet = workbook.add_worksheet()
        formats = {datetime.datetime: "yyyy-mm-dd hh:mm:ss", datetime.date: "yyyy-mm-dd", datetime.time: "hh:mm:ss"}
        date_formats = {kind: workbook.add_format({"num_format": pattern}) for kind, pattern in formats.items()}
        for row_index, row in enumerate(rows):
            if row_index >= _MAX_SHEET_ROW_COUNT or len(row) > _MAX_SHEET_COLUMN_COUNT:
                raise UserError(
                    f"Cannot write {path}: a sheet holds at most {_MAX_SHEET_ROW_COUNT:,} rows and "
                    f"{_MAX_SHEET_COLUMN_COUNT:,} columns. Write a .csv or .parquet file."
                )
            for column_index, value in enumerate(row):
                if isinstance(value, bool):
                    sheet.write_boolean(row_index, column_index, value)
                elif _is_sheet_number(value):
                    sheet.write_number(row_index, column_index, value)
                elif type(value) in date_formats and getattr(value, "year", 1900) >= 1900:
                    sheet.write_datetime(row_index, column_index, value, date_formats[type(value)])
                elif len(text := format_value(value)) > _MAX_CELL_LENGTH:
                    raise UserError(
                        f"Cannot write {path}: row {row_index + 1} has a text of {len(text):,} characters, and a cell "
                        f"holds at most {_MAX_CELL_LENGTH:,}. Write a .csv or .parquet file."
                    )
                elif text:
                    _write_string(sheet, row_index, column_index, text.encode(errors="backslashreplace").decode())


def _is_sheet_number(value: object) -> bool:
    if isinstance(value, int):
        return abs(value) < 10**_MAX_SHEET_DIGIT_COUNT
    return isinstance(value, float | Decimal) and math.isfinite(value)


def _write_string(sheet: Any, row_index: int, column_index: int, text: str) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # xlsxwriter would insert this as rich text markup, unescaped
        sheet.write_rich_string(row_index, column_index, text[0], text[1], text[2:])
    else:
        sheet.write_string(row_index, column_index, text)
