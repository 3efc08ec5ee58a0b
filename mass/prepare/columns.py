"""Which columns of a table contain the texts and the label."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import ClassVar

from mass.data.grid import HEAD_ROW_COUNT, names_columns
from mass.data.options import DEFAULT_READ_OPTIONS, ReadOptions
from mass.data.table import Table, format_count, normalize_name
from mass.data.tables import open_table
from mass.errors import UserError

COLUMN_NAME = re.compile(r"[^\W\d][\w-]{0,19}( [\w-]{1,19})?")  # what a header cell typically looks like

_LABEL_NAMES, _TEXT_NAMES = ("label", "labels", "score"), ("text", "text_a", "text_b")
_DEFAULT_TEXTS = [("text",), ("text_a",), ("text_a", "text_b")]

ColumnIndices = tuple[int | None, list[int]]  # of the label and of the texts


@dataclass(frozen=True)
class TableHeader:
    """The names of a table's columns, and of those that contain the texts. Both are empty without a header."""

    names: Sequence[str] = ()
    text_columns: Sequence[str] = ()
    context_column_count: int = 1  # of multiple choice: the leading `text_columns` that are joined into the context

    @classmethod
    def from_table(cls, table: Table, text_indices: Sequence[int]) -> "TableHeader":
        names = table.column_names
        return cls(names, [names[index] for index in text_indices]) if names else cls()


def select_names(columns: Sequence[str | None]) -> list[str]:
    """Return the normalized names among the values of column flags, which may also be numbers or absent."""
    return [normalize_name(column) for column in columns if column and not column.isdecimal()]


def get_header_keys(table: Table) -> list[str]:
    return list(map(normalize_name, table.column_names or ()))


def reject_title(table: Table) -> None:
    """Without a header, a lone cell above a blank row may be either a title or a record."""
    rows = list(islice(table.read_texts(range(table.column_count)), 2))
    if len(rows) > 1:
        (line, cells), (next_line, next_cells) = rows
        if next_line > line + 1 and not "".join(cells[1:]).strip() and "".join(next_cells[1:]).strip():
            raise UserError(f"{table.locate(line)} looks like a title. Remove it, or move it down if it is a record.")


@dataclass(frozen=True)
class Columns:
    """The names, or numbers from 1, that the user gave. Defaults apply to the others."""

    texts: tuple[str, ...] = ()
    label: str | None = None
    options: ReadOptions = DEFAULT_READ_OPTIONS

    text_flag: ClassVar[str] = "--text-column"
    takes_lists: ClassVar[bool] = False  # a list in a text column contains several texts
    default_order: ClassVar[str] = "a label and one or two texts"

    def __post_init__(self) -> None:
        if len(self.texts) > 2 and not self.takes_lists:
            raise UserError(f"--text-column is given {len(self.texts)} times. A record has one text or two.")

    def is_positional(self, headers: Iterable[TableHeader]) -> bool:
        """Return whether, in a file with one of `headers`, neither a flag nor a name selects the columns."""
        return not (self.texts or self.label or all(header.names for header in headers))

    def open_table(self, path: Path) -> Table:
        has_names = bool(select_names([*self.texts, self.label]))
        return open_table(path, self.options, is_header=self.is_header, assume_header=has_names)

    def has_texts(self, path: Path) -> bool:
        """Return whether the table at `path` has a column for each of `texts`."""
        return all(map(self.open_table(path).match_columns, self.texts))

    def is_header(self, keys: Sequence[str]) -> bool:
        if names := select_names([*self.texts, self.label]):
            return not set(names).isdisjoint(keys)
        has_text = not set(self.get_default_texts(keys)).isdisjoint(keys)
        return has_text or "label" in keys or (len(keys) > 1 and "labels" in keys)

    def get_default_texts(self, keys: Sequence[str]) -> tuple[str, ...]:
        label = normalize_name(self.label or "")
        return tuple(name for name in _TEXT_NAMES if name in keys and name != label) or _TEXT_NAMES[:1]

    def get_default_positions(self, width: int) -> ColumnIndices | None:
        """Return the layout of a table without a header, if `width` columns allow it."""
        return (0, list(range(1, width))) if width in (2, 3) else None

    def find(self, table: Table, text_count: int | None = None, *, needs_label: bool) -> ColumnIndices:
        """Without `needs_label`, a table without a header lacks the label if it has exactly `text_count` columns."""
        if table.column_names is None and not self.texts:
            return self._find_by_position(table, text_count, needs_label=needs_label)
        texts, label = self.find_texts(table), self._find_label(table, needs_label=needs_label)
        if len({*texts, label}) <= len(texts):
            raise UserError(f"{table.path}: {self.text_flag} and --label-column name one column twice. Name each once.")
        return label, texts

    def find_texts(self, table: Table) -> list[int]:
        names = self.texts or self.get_default_texts(get_header_keys(table))
        if not self.texts and not self.takes_lists and names not in _DEFAULT_TEXTS:
            raise UserError(
                f"{table.locate(table.first_line)}: it is not clear which of {table.format_column_names()} contain "
                "the text. Pass --text-column."
            )
        return [table.find_column(name, self.text_flag) for name in names]

    def _find_label(self, table: Table, *, needs_label: bool) -> int | None:
        if table.column_names is None and not self.label and needs_label:
            raise UserError(f"{table.path}: the texts are given by number, so give --label-column a number too.")
        keys = get_header_keys(table)
        name = self.label or next((name for name in _LABEL_NAMES if name in keys), _LABEL_NAMES[0])
        exists = table.match_columns(name) or (name.isdecimal() and int(name) <= table.column_count)
        return table.find_column(name, "--label-column") if exists or needs_label else None

    def _find_by_position(self, table: Table, text_count: int | None, *, needs_label: bool) -> ColumnIndices:
        indices = table.data_columns
        if len(indices) == text_count and not needs_label:
            return None, list(indices)
        if len(indices) == 1:  # the other column exists, but is empty
            indices = tuple(range(table.column_count))
        if (positions := self.get_default_positions(len(indices))) is None:
            raise UserError(
                f"{table.locate(table.first_line)}: found {format_count(len(indices), 'column')}. Write "
                f"{self.default_order} with tabs between them, or give {self.text_flag} and --label-column, as names "
                "in a header or as numbers. For another delimiter, pass --delimiter or name the file *.csv."
            )
        label = table.find_column(self.label, "--label-column") if self.label else indices[positions[0] or 0]
        return label, [index for index in indices if index != label]


def reject_late_header(table: Table, columns: Columns) -> None:
    """Reject a header below rows that are shaped like records, since those may be either notes or data."""
    for line, cells in islice(table.read_texts(table.data_columns), HEAD_ROW_COUNT):
        has_label_name = any(normalize_name(cell) in _LABEL_NAMES for cell in cells)
        if line > table.first_line and has_label_name and names_columns(cells, columns.is_header, 2):
            raise UserError(
                f"{table.locate(line)} is a header, but the rows above it look like records. Remove those rows, put a "
                "blank line below them if they are a title, or move the header to the top."
            )
