"""The input files of text without labels or targets: plain lines, or the text column of a table."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from mass.data.files import get_format
from mass.data.options import DEFAULT_READ_OPTIONS, ReadOptions
from mass.data.table import Table, format_count, normalize_name
from mass.data.tables import open_table, starts_with_json_object
from mass.errors import UserError
from mass.prepare.columns import COLUMN_NAME, TableHeader, get_header_keys, select_names
from mass.prepare.source import Segment, spool_rows
from mass.prepare.spool import Spool
from mass.text.lines import read_lines, require_regular_file
from mass.text.numbers import parse_numbers

logger = logging.getLogger(__name__)

# Without a column `text`, exactly one of these must be present.
_OTHER_TEXT_NAMES = ("text_a", "text_b", "content", "body", "document", "article", "sentence", "review", "message")
_MAX_HEADER_CHARACTERS = 10_000
_SAMPLE_ROW_COUNT = 100


@dataclass(frozen=True)
class TextFile:
    """`table` is None for plain text."""

    path: Path
    encoding: str
    table: Table | None = None
    indices: Sequence[int] = ()

    @property
    def header(self) -> TableHeader | None:
        return TableHeader.from_table(self.table, self.indices) if self.table and self.table.column_names else None

    def read_lines(self) -> Iterator[str]:
        return (text for _, (text,) in self._read_rows(self.table)) if self.table else self._read_plain_lines()

    def measure(self, spool: Spool, limit: int | None = None) -> Segment:
        """Return the first `limit` lines or rows."""
        if self.table is None:
            return Segment.from_lines(self.path, lambda: islice(self._read_plain_lines(), limit))
        rows = islice(self._read_rows(self.table), limit)
        segments = spool_rows(spool, str(self.path), rows, self.table.line_unit)
        return segments[0] if segments else Segment.from_lines(self.path, partial(iter, ()))

    def _read_plain_lines(self) -> Iterator[str]:
        return read_lines(self.path, self.encoding)

    def _read_rows(self, table: Table) -> Iterator[tuple[int, tuple[str]]]:
        return ((line, (" ".join(filter(str.strip, cells)),)) for line, cells in table.read_texts(self.indices))


@dataclass(frozen=True)
class TextColumns:
    """`texts` are the names, or numbers from 1, that the user gave. The cells of several are joined by spaces."""

    texts: Sequence[str] = ()
    options: ReadOptions = DEFAULT_READ_OPTIONS

    def open_file(self, path: Path, lang: str = "") -> TextFile:
        """A table may also have a column with the name `lang`."""
        require_regular_file(path)
        names = select_names(self.texts) or ["text", *filter(None, [lang]), *_OTHER_TEXT_NAMES]
        if get_format(path) is None and not self._is_table(path, names):
            if self.texts:
                logger.warning(f"--text-column has no effect on {path}, which is plain text without that header.")
            return TextFile(path, self.options.encoding)

        def is_header(keys: Sequence[str]) -> bool:
            return not set(names).isdisjoint(keys)

        table = open_table(path, self.options, is_header=is_header, assume_header=bool(select_names(self.texts)))
        return TextFile(path, self.options.encoding, table, self._find(table, lang) if table.column_count else ())

    def _is_table(self, path: Path, names: Sequence[str]) -> bool:
        """Under a name such as *.txt, commas and tabs are text, unless the flags or the first line say otherwise."""
        if self.options.delimiter or any(map(str.isdecimal, self.texts)):
            return True
        first_line = next(filter(str.strip, read_lines(path, self.options.encoding)), "")
        if len(first_line) < _MAX_HEADER_CHARACTERS:
            for delimiter in "\t,;":
                keys = list(map(normalize_name, first_line.split(delimiter)))
                is_prose = f"{delimiter} " in first_line
                is_like_header = all(COLUMN_NAME.fullmatch(key) for key in keys if key) and not is_prose
                if len(keys) > 1 and not set(names).isdisjoint(keys) and (self.texts or is_like_header):
                    return True
        return starts_with_json_object(path, self.options.encoding)

    def _find(self, table: Table, lang: str) -> list[int]:
        if self.texts:
            return [table.find_column(name, "--text-column") for name in self.texts]
        others = [index for index, key in enumerate(get_header_keys(table)) if key in _OTHER_TEXT_NAMES]
        for indices in table.match_columns("text"), table.match_columns(lang) if lang else [], others:
            if len(indices) == 1:
                return indices
        if len(table.data_columns) == 1 and not _has_only_numbers(table):
            return list(table.data_columns)
        where = table.locate(table.first_line)
        if table.column_names:
            columns = table.format_column_names()
            raise UserError(f"{where}: there is no column 'text' among {columns}. Name one with --text-column.")
        (_, cells), *_ = islice(table.read_texts(table.data_columns), 1)
        raise UserError(
            f"{where}: found {format_count(len(cells), 'column')} ({', '.join(repr(cell[:40]) for cell in cells[:9])}) "
            "and no header `text`. Give --text-column a name or a number, or name the file *.txt if it is plain text."
        )


def _has_only_numbers(table: Table) -> bool:
    """Return whether the only column has numbers below its first row, which may be an unknown header."""
    return bool(
        parse_numbers(cell for _, (cell,) in islice(table.read_texts(table.data_columns), 1, _SAMPLE_ROW_COUNT))
    )
