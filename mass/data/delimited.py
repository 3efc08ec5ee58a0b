"""CSV and TSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from mass.data.files import get_format
from mass.data.grid import HEAD_ROW_COUNT, Block, GridTable, Row, count_filled, find_header, get_head
from mass.data.options import ReadOptions
from mass.data.quoting import find_stray_quote, is_validly_quoted
from mass.data.table import HeaderPredicate
from mass.errors import UserError
from mass.text.lines import LONGEST_LINE, read_line_chunks, split_lines
from mass.text.numbers import is_integer

_DELIMITERS = ",;\t|"
_DELIMITER_LINE = re.compile(r'"?sep=([^\r\n"])"?[^\w\n]*\n', re.IGNORECASE)  # Excel's convention
_QUOTED_FIELD = re.compile(r'"(?:[^"]|"")*+"')
_BLOCK_ROW_COUNT = 512


class DelimitedTable(GridTable):
    """In CSV, quotes enclose fields. In TSV they do only if the whole file is validly quoted."""

    def __init__(self, path: Path, options: ReadOptions, is_header: HeaderPredicate, *, assume_header: bool) -> None:
        csv.field_size_limit(LONGEST_LINE)  # the default is shorter than a long document
        self.path, self.format, self._options = path, get_format(path) or "tsv", options
        self._delimiter_line = _DELIMITER_LINE.match(next(read_line_chunks(path, options.encoding), ""))
        self._is_quoted, self._skips_spaces, self._checks_quotes = options.quoting != "none", False, False
        self.delimiter: str = (
            options.delimiter or (self._delimiter_line and self._delimiter_line[1]) or self._find_delimiter(is_header)
        )
        is_tsv = self.format != "csv" and self.delimiter == "\t"
        if is_tsv and options.quoting == "auto":
            self._is_quoted = is_validly_quoted(self._read_chunks, is_header)
        self._skips_spaces = not is_tsv and self._has_padding()
        self._width_advice = (
            "Put one tab between columns, and no tab or line break inside a text."
            if is_tsv
            else f"Put a text in double quotes if it contains the delimiter {self.delimiter!r}, or pass --delimiter."
        )
        self._find_layout(get_head(self._read_blocks()), is_header, assume_header=assume_header)
        self._checks_quotes = options.quoting == "auto" and self.column_count > 1

    def _read_chunks(self) -> Iterator[str]:
        chunks = read_line_chunks(self.path, self._options.encoding)
        if self._delimiter_line:  # becomes a blank line, which keeps the line numbers
            yield next(chunks)[self._delimiter_line.end() - 1 :]
        yield from chunks

    def _read_blocks(self) -> Iterator[Block]:
        return self._parse_quoted() if self._is_quoted else self._parse_unquoted()

    def _parse_unquoted(self) -> Iterator[Block]:
        start, delimiter = 1, self.delimiter
        for chunk_lines in map(split_lines, self._read_chunks()):
            for offset in range(0, len(chunk_lines), _BLOCK_ROW_COUNT):
                rows = [line.split(delimiter) for line in chunk_lines[offset : offset + _BLOCK_ROW_COUNT]]
                yield range(start, start + len(rows)), rows
                start += len(rows)

    def _parse_quoted(self) -> Iterator[Block]:
        lines = chain.from_iterable(io.StringIO(chunk, newline="\n") for chunk in self._read_chunks())
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=self._skips_spaces, strict=True)
        while True:
            starts, rows = [reader.line_num + 1], []
            try:
                for cells in islice(reader, _BLOCK_ROW_COUNT):
                    rows.append(cells)
                    starts.append(reader.line_num + 1)
            except csv.Error as error:
                raise UserError(
                    f"{self.locate(starts[-1])}: this is not valid CSV ({str(error).partition(' - ')[0]}). Lines end "
                    "in LF or CRLF, a text that starts with a quote must end with one, and a quote inside it is "
                    "written twice. If quotes are ordinary text in this file, pass --quoting none."
                ) from None
            if not rows:
                return
            if self._checks_quotes and starts[-1] - starts[0] > len(rows):
                self._check_multiline_fields()
            yield starts[:-1], rows

    def _check_multiline_fields(self) -> None:
        """Scan the file once, when the first field with a line break is read."""
        self._checks_quotes = False
        rows = (row for block in self._read_body_blocks() for row in zip(*block, strict=True))
        if span := find_stray_quote(rows, self.delimiter, self.column_count):
            self._checks_quotes = True
            raise UserError(
                f"{self.locate(span[0])}: a quoted field spans lines {span[0]} to {span[1]}, each of which parses as a "
                "record, so the quote is probably part of a text. Pass --quoting none to read quotes as text, or "
                "--quoting csv to read these lines as one record."
            )

    def _find_delimiter(self, is_header: HeaderPredicate) -> str:
        """Prefer a delimiter that gives a header, and then one that gives rows of equal width."""
        sample = next((chunk for chunk in self._read_chunks() if chunk.strip()), "")
        if self.format != "csv" and "\t" in sample:
            return "\t"
        heads = {delimiter: _parse_head(sample, delimiter, is_quoted=self._is_quoted) for delimiter in _DELIMITERS}
        named = {
            delimiter: (-index, count_filled(head[index][1]))
            for delimiter, head in heads.items()
            if (index := find_header(head, is_header)) is not None
        }
        if named:
            delimiter = max(named, key=lambda delimiter: named[delimiter][::-1])
            if len(heads[delimiter][-named[delimiter][0]][1]) > 1:
                return delimiter
        if self.format != "csv":
            return "\t"
        if named or not heads[","]:
            return ","
        possible = [delimiter for delimiter, head in heads.items() if head and len(head[0][1]) > 1]
        regular = [delimiter for delimiter in possible if len({len(cells) for _, cells in heads[delimiter]}) == 1]
        candidates = regular or possible
        numbered = [delimiter for delimiter in candidates if is_integer(heads[delimiter][0][1][0].strip())]
        if len(candidates := numbered or candidates) > 1:
            raise UserError(
                f"{self.path}: the first lines do not show whether {candidates[0]!r} or {candidates[1]!r} separates "
                "the columns. Pass --delimiter, or start with a header such as `label,text`."
            )
        return candidates[0] if candidates else ","

    def _has_padding(self) -> bool:
        """Return whether spaces follow delimiters, as in `1, "a, b"`. Otherwise leading spaces are text."""
        sample = _QUOTED_FIELD.sub('"', next(self._read_chunks(), "").lstrip())
        padded, count = f"{self.delimiter} ", sample.count(self.delimiter)
        return 0 < count == sample.count(padded) or bool(re.search(f'{re.escape(padded)} *"', sample))


def _parse_head(sample: str, delimiter: str, *, is_quoted: bool) -> list[Row]:
    quote = '"' if is_quoted else None
    reader = csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter, quotechar=quote, skipinitialspace=True)
    rows: Iterable[Row] = ((reader.line_num, cells) for cells in reader if count_filled(cells))
    with suppress(csv.Error):
        return list(islice(rows, HEAD_ROW_COUNT))
    return []
