"""Which columns of a table hold the texts that a model reads."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from mass.data.cells import normalize_name
from mass.data.files import get_format
from mass.data.options import ReadOptions
from mass.data.table import Table, format_count
from mass.data.tables import open_table
from mass.errors import UserError
from mass.inference.column_names import COMMON_NAMES, PAIR_NAMES, SINGLE_NAMES, SPAN_NAMES
from mass.inference.fields import Fields
from mass.inference.table_choices import read_choice_inputs
from mass.prepare.choices import ChoiceColumns
from mass.spec import ModelSpec

_HEADER_CELL = re.compile(r"(?=.*[^\W\d])[^\s.!?,。，]+( [^\s.!?,。，]+){0,2}")  # up to three words


@dataclass(frozen=True)
class ColumnRequest:
    """The names or numbers of --text-column, --context-column and --choice-columns."""

    texts: tuple[str, ...] = ()
    contexts: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()


class ColumnSelector:
    """Takes the columns that the user named, else those of training, else those with common names."""

    def __init__(self, spec: ModelSpec, text_count: int | None, request: ColumnRequest) -> None:
        self._task, self._stored, self._text_count, self._request = spec.answer_head, spec.input, text_count, request
        self._flag = "--context-column and --choice-columns" if self._task == "choice" else "--text-column"
        context = request.contexts
        if (request.choices and self._task != "choice") or (context and self._task not in ("choice", "span")):
            flag = "--choice-columns" if request.choices else "--context-column"
            raise UserError(f"{flag} does not apply to this model. Name its text with --text-column.")
        self._requested = (*request.texts, *context, *request.choices)
        if self._task == "choice":
            if request.texts:
                raise UserError(f"--text-column does not apply to multiple choice. Give {self._flag}.")
        elif self._task == "span" and len(self._requested) == 1:
            self._requested = ("question", *context) if context else (*request.texts, "context")
        elif self._requested and len(self._requested) not in ((text_count,) if text_count else (1, 2)):
            expected = {1: "one text", 2: "two texts", None: "one or two texts"}[text_count]
            raise UserError(
                f"This model reads {expected}, but --text-column names {len(self._requested)}. Give it for each text."
            )

    def open(self, path: Path, options: ReadOptions) -> tuple[Table, Iterator[tuple[int, Fields]]]:
        """Return the table at `path`, and an iterator over each row's line number and texts."""
        names = {normalize_name(name) for name in self._requested if not name.isdecimal()}
        known = names | COMMON_NAMES | {"label", "id", "sent1"} | set(map(normalize_name, self._stored.text_columns))
        header = set(map(normalize_name, self._stored.header)) - {""}

        def is_header(keys: Sequence[str]) -> bool:
            return not known.isdisjoint(keys) or len(header.intersection(keys)) > 1

        table = open_table(path, options, is_header=is_header, assume_header=bool(names), keep_blank_rows=True)
        if not table.column_count:
            raise UserError(f"--input {path} is empty.")
        if self._task == "choice":
            columns = ChoiceColumns.from_flags(self._request.contexts, self._request.choices, None, options)
            return table, read_choice_inputs(table, columns, self._stored)
        indices = [table.find_column(name, self._flag) for name in self._requested] or self._find_default(table)
        return table, table.read_texts(indices, optional=indices)

    def _find_default(self, table: Table) -> list[int]:
        if self._stored.text_columns and all(map(table.match_columns, self._stored.text_columns)):
            return [table.find_column(name, self._flag) for name in self._stored.text_columns]
        pairs, singles = (
            [names for names in group if all(map(table.match_columns, names))]
            for group in ([SPAN_NAMES] if self._task == "span" else PAIR_NAMES, SINGLE_NAMES)
        )
        if len(matches := {1: singles, 2: pairs, None: pairs or singles}[self._text_count]) == 1:
            return [table.find_column(name, self._flag) for name in matches[0]]
        # By position, only if no other column could hold the text. Named columns of a pair may be in either order.
        count = len(table.data_columns)
        if count == (self._text_count or 1) and (count == 1 or table.column_names is None):
            self._check_first_row(table)
            return list(table.data_columns)
        raise self._build_error(table)

    def _check_first_row(self, table: Table) -> None:
        """A header with unknown names must not be predicted as a row."""
        if table.column_names is not None or get_format(table.path) is None:
            return
        _, cells = next(table.read_texts(table.data_columns))
        if all(_HEADER_CELL.fullmatch(cell.strip()) for cell in cells):
            raise self._build_error(table)

    def _build_error(self, table: Table) -> UserError:
        location, stored = table.locate(table.first_line), self._stored.text_columns
        training = f" The model was trained on {' and '.join(map(repr, stored))}." if stored else ""
        advice = f"{self._flag}{', once for each text' * (self._text_count == 2)}"
        if table.column_names is not None:
            return UserError(
                f"{location}: cannot tell which of the columns {table.format_column_names()} the model should read."
                f"{training} Select with {advice}."
            )
        _, cells = next(table.read_texts(range(table.column_count)))
        return UserError(
            f"{location}: found {format_count(table.column_count, 'column')} and no known header: "
            f"{', '.join(repr(cell[:40]) for cell in cells[:30])}.{training} Select with {advice}: by name if this "
            "row is the header, and otherwise by number from 1."
        )
