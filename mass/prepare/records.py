"""Texts with a label, from any table."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from mass.data.table import Cell
from mass.errors import UserError
from mass.prepare.columns import Columns, TableHeader, reject_late_header, reject_title
from mass.prepare.label_spelling import clean_label


class Record[Label](NamedTuple):
    line: int
    label: Label | None
    texts: tuple[str, ...]
    id: str | None = None  # for a submission


@dataclass(frozen=True)
class Records[Label]:
    """The records of one file. Each iteration reads it again."""

    path: Path
    read: Callable[[], Iterator[Record[Label]]]
    header: TableHeader = field(default_factory=TableHeader)
    line_unit: str = "line"
    read_labels: Callable[[], Iterable[Cell]] = tuple  # the label column as it is written, if there is one

    def __iter__(self) -> Iterator[Record[Label]]:
        return self.read()

    def locate(self, line: int) -> str:
        return f"{self.path}, {self.line_unit} {line}"

    def convert[New](self, convert_record: Callable[[Record[Label]], Record[New]]) -> "Records[New]":
        return Records(self.path, lambda: map(convert_record, self), self.header, self.line_unit, self.read_labels)

    def parse_labels[New](self, parse: Callable[[Label], New | None]) -> "Records[New]":
        """Apply `parse` to each label that is not None. Its UserError gets the file and line as a prefix."""

        def convert_record(record: Record[Label]) -> Record[New]:
            line, label, texts, record_id = record
            try:
                return Record(line, None if label is None else parse(label), texts, record_id)
            except UserError as error:
                raise UserError(f"{self.locate(line)}: {error}") from None

        return self.convert(convert_record)


def read_records(path: Path, columns: Columns, text_count: int | None, *, needs_labels: bool) -> Records[Cell]:
    """Return the records of a table, with their labels as they are written.

    `text_count` is the number of texts in training. Without `needs_labels`, the label column may be absent.
    """
    table = columns.open_table(path)
    if not table.column_count:
        return Records(path, lambda: iter(()))
    label, texts = columns.find(table, text_count, needs_label=needs_labels)
    if table.column_names is None:
        reject_title(table)
        reject_late_header(table, columns)
    labels = [] if label is None else [label]

    def read() -> Iterator[Record[Cell]]:
        for line, cells in table.read_rows([*texts, *labels], optional=labels):
            own: tuple[str, ...] = cells[: len(texts)]  # type: ignore[assignment]
            if tuple in map(type, own):
                own = _flatten_lists(own, table.locate(line), columns)
            yield Record(line, cells[-1] if labels else None, own)

    def read_labels() -> Iterator[Cell]:
        return (cell for _, (cell,) in table.read_rows(labels, optional=labels)) if labels else iter(())

    return Records(path, read, TableHeader.from_table(table, texts), table.line_unit, read_labels)


def read_labelled(
    path: Path, columns: Columns | None = None, *, text_count: int | None = None, needs_labels: bool = True
) -> Records[str]:
    """Return records with one label, which is None where the cell is empty."""
    records = read_records(path, columns or Columns(), text_count, needs_labels=needs_labels)
    return records.parse_labels(cache(parse_single_label))


def parse_single_label(cell: Cell) -> str | None:
    if isinstance(cell, tuple):
        raise UserError(
            "the label holds several values. A set of labels for each text is `mass prepare multilabel`; a tag for "
            "each token is tagged data (sequence labelling), which is not supported."
        )
    return clean_label(cell) or None


def _flatten_lists(cells: tuple[Cell, ...], where: str, columns: Columns) -> tuple[str, ...]:
    if not columns.takes_lists:
        raise UserError(f"{where}: the text holds several values. It must be one string or number.")
    return tuple(chain.from_iterable(cell if isinstance(cell, tuple) else [cell] for cell in cells))
