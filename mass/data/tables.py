"""The one table reader. The file's name selects the format."""

from contextlib import suppress
from itertools import islice
from pathlib import Path

from mass.data.delimited import DelimitedTable
from mass.data.files import get_format
from mass.data.grid import GridTable
from mass.data.json_table import JsonTable
from mass.data.options import DEFAULT_READ_OPTIONS, ReadOptions
from mass.data.table import HeaderPredicate, Table
from mass.text.json_values import parse_json
from mass.text.lines import read_lines, require_regular_file


def open_table(
    path: Path,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    *,
    is_header: HeaderPredicate,
    assume_header: bool = False,
    keep_blank_rows: bool = False,
) -> Table:
    """Open CSV, TSV, JSON Lines, a JSON array, Parquet or a workbook. Any other name is TSV or JSON Lines.

    `is_header` receives the normalized cells of a row and returns whether they include the expected column names. It
    selects the header row, the delimiter and the sheet. If it accepts no row, the table has no header, unless
    `assume_header` is set. Opening may scan the file and logs what is skipped, so open each file once.
    With `keep_blank_rows`, a row whose cells are all empty is read like any other, as it is in JSON and Parquet.
    """
    require_regular_file(path)
    table_format = get_format(path)
    if table_format == "parquet":
        from mass.data.parquet import ParquetTable  # pyarrow is slow to import

        return ParquetTable(path)
    if table_format in ("json", "jsonl") or (table_format is None and starts_with_json_object(path, options.encoding)):
        return JsonTable(path, options.encoding, is_header)
    if table_format == "xlsx":
        from mass.data.workbook import WorkbookTable

        table: GridTable = WorkbookTable(path, options.sheet, is_header, assume_header=assume_header)
    else:
        table = DelimitedTable(path, options, is_header, assume_header=assume_header)
    table.keeps_blank_rows = keep_blank_rows
    return table


def starts_with_json_object(path: Path, encoding: str) -> bool:
    """Return whether the first line is an object and the second starts like one. Prose may quote a single object."""
    lines = list(islice(filter(None, map(str.lstrip, read_lines(path, encoding))), 2))
    with suppress(ValueError):
        return {line[0] for line in lines} == {"{"} and bool(parse_json(lines[0], str(path)))
    return False
