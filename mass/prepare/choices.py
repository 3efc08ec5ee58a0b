"""`mass prepare choices` and `swag`: a context, several choices, and which of them is right."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from string import ascii_lowercase

from mass.data.options import DEFAULT_READ_OPTIONS, ReadOptions
from mass.data.table import Table
from mass.errors import UserError
from mass.prepare.columns import ColumnIndices, Columns, get_header_keys
from mass.prepare.label_spelling import get_label_key, is_missing_value
from mass.prepare.records import Record, Records, read_labelled
from mass.prepare.report import Report
from mass.prepare.splits import RecordSet, SplitPaths, Splits, stratify_by_number
from mass.prepare.vocabulary import VocabOptions
from mass.prepare.writer import Output
from mass.text.numbers import parse_number

_CONTEXTS = ("context", "question")
_CHOICE = re.compile(r"(choice|option|ending)(s|[ _]?(\d+|[a-z]))")
_MIN_RECORDS_PER_CHOICE = 5
SWAG_TEXTS = ("fold-ind", "sent1", "sent2", "ending0", "ending1", "ending2", "ending3")


@dataclass(frozen=True)
class ChoiceColumns(Columns):
    """`texts` are `context_count` columns, which are joined into the context, and then the choices."""

    context_count: int = 1

    text_flag = "--context-column and --choice-columns"
    takes_lists = True
    default_order = "a context, the choices and the number of the right one"

    @classmethod
    def from_flags(
        cls, contexts: Sequence[str], choices: Sequence[str], label: str | None, options: ReadOptions
    ) -> "ChoiceColumns":
        if bool(contexts) != bool(choices):
            raise UserError("Give both --context-column and --choice-columns, or neither.")
        return cls((*contexts, *choices), label, options, len(contexts) or 1)

    def get_default_texts(self, keys: Sequence[str]) -> tuple[str, ...]:
        contexts = [name for name in _CONTEXTS if name in keys] or _CONTEXTS[:1]
        choices = sorted(filter(_CHOICE.fullmatch, keys), key=lambda name: (len(name), name))
        return (*contexts, *(choices or ["choices"]))

    def get_default_positions(self, width: int) -> ColumnIndices | None:
        return (width - 1, list(range(width - 1))) if width > 3 else None

    def find_texts(self, table: Table) -> list[int]:
        if not self.texts and set(_CONTEXTS) <= set(get_header_keys(table)):
            raise UserError(
                f"{table.locate(table.first_line)}: `context` or `question` may be the context. Choose with "
                f"{self.text_flag}; repeat --context-column to join both."
            )
        return super().find_texts(table)


class _SwagColumns(ChoiceColumns):
    def find_texts(self, table: Table) -> list[int]:
        if missing := next((name for name in self.texts if not table.match_columns(name)), None):
            raise UserError(
                f"{table.path} is not a SWAG file: it has no column {missing!r}. Use `mass prepare choices`."
            )
        return super().find_texts(table)


def read_choices(
    path: Path,
    columns: ChoiceColumns | None = None,
    *,
    text_count: int | None = None,
    needs_labels: bool = True,
    first_label: int = 0,
) -> Records[int]:
    """The labels in the file are letters, or numbers from `first_label`. Those of the records count from 0."""
    columns = columns or ChoiceColumns()
    context_count, advice = columns.context_count, " If they count from 1, add --first-label 1." * (first_label == 0)
    records = read_labelled(path, columns, text_count=text_count, needs_labels=needs_labels)

    def convert_record(record: Record[str]) -> Record[int]:
        where, choices = records.locate(record.line), record.texts[context_count:]
        if len(choices) == 1:
            choices = parse_list_literal(choices[0])
        if len(choices) < 2:
            raise UserError(f"{where}: a record needs a context and at least two choices.")
        texts = (" ".join(filter(str.strip, record.texts[:context_count])), *choices)
        return Record(record.line, _parse_index(record.label, len(choices), first_label, where, advice), texts)

    return replace(records.convert(convert_record), header=replace(records.header, context_column_count=context_count))


def read_swag(
    path: Path, options: ReadOptions = DEFAULT_READ_OPTIONS, *, text_count: int | None = None, needs_labels: bool = True
) -> Records[int]:
    """Each choice is the start of the second sentence with one of its endings."""
    records = read_labelled(path, _SwagColumns(SWAG_TEXTS, "label", options), needs_labels=needs_labels)

    def convert_record(record: Record[str]) -> Record[int]:
        name, context, start, *endings = map(str.strip, record.texts)
        texts = (context, *(f"{start} {ending}".strip() for ending in endings))
        return Record(
            record.line, _parse_index(record.label, len(endings), 0, records.locate(record.line)), texts, name
        )

    return records.convert(convert_record)


def is_swag(path: Path, options: ReadOptions = DEFAULT_READ_OPTIONS) -> bool:
    return set(SWAG_TEXTS) <= set(get_header_keys(ChoiceColumns(options=options).open_table(path)))


def prepare_choices(
    paths: SplitPaths,
    columns: ChoiceColumns,
    options: VocabOptions,
    output: Output,
    limit: int | None = None,
    *,
    first_label: int = 0,
) -> Report:
    splits = Splits(paths, partial(read_choices, columns=columns, first_label=first_label), options, output, limit)
    if columns.is_positional(file.header for file, _ in splits.training.heads):
        _reject_shifted_columns(splits.training)
    return _write_choices(splits)


def prepare_swag(
    paths: SplitPaths, read_options: ReadOptions, options: VocabOptions, output: Output, limit: int | None = None
) -> Report:
    return _write_choices(Splits(paths, partial(read_swag, options=read_options), options, output, limit), "swag")


def _reject_shifted_columns(records: RecordSet[int]) -> None:
    """An extra first column, such as an id, turns the context into a choice, so that the last is never right."""
    counts, (context, *choices) = records.count_labels(), records.heads[0][1].texts
    *other_counts, last_count = (counts[index] for index in range(len(choices)))
    if not last_count and len(other_counts) > 1 and min(other_counts) >= _MIN_RECORDS_PER_CHOICE:
        raise UserError(
            f"{records.name}: the last of {len(choices)} choices is never the right one, so column 1 "
            f"({context[:40]!r}) may not be the context. Pass --context-column, --choice-columns and --label-column."
        )


def _write_choices(splits: Splits[int], dataset: str | None = None) -> Report:
    splits.read_held_out()
    labels, (context, *choices) = splits.assign_records(stratify_by_number), splits.training.heads[0][1].texts
    counts = ", ".join(f"{labels['train'].count(index):,}" for index in range(len(choices)))
    notes = [f"First context: {context[:80]!r}", f"{len(choices)} choices, right in training: {counts} times"]
    return splits.write("choices", labels, dataset=dataset, notes=notes)


def parse_list_literal(cell: str) -> tuple[str, ...]:
    """Return the texts of `['a', 'b']`, as pandas writes a list to CSV; none for another cell."""
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if cell.startswith("[") and isinstance(values := ast.literal_eval(cell), list):
            return tuple(" ".join(str(value).splitlines()) for value in values)
    return ()


def _parse_index(label: str | None, count: int, first: int, where: str, advice: str = "") -> int | None:
    if label is None or is_missing_value(label):
        return None
    if (letter := get_label_key(label)) in list(ascii_lowercase[:count]):
        return ascii_lowercase.index(letter)
    if (number := parse_number(letter)) is not None and number in range(first, first + count):
        return int(number) - first
    raise UserError(
        f"{where}: the label {label[:40]!r} names none of the {count} choices, which have the numbers {first} to "
        f"{first + count - 1}, or letters from A.{advice * (number == count)}"
    )
