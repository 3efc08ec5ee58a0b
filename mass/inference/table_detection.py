"""Recognizes a table on standard input, whose header and record syntax would otherwise be read as text."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from mass.data.cells import normalize_name
from mass.errors import UserError
from mass.inference.column_names import COMMON_NAMES
from mass.inference.texts import is_blank
from mass.spec import ModelSpec

_DELIMITERS = ",\t;|"
_HEAD_LINE_COUNT = 10  # title rows may precede a header
_MAX_HEADER_LENGTH = 10_000
_COLUMN_NAME = re.compile(r"([A-Za-z_][\w-]*( [\w-]+){0,2})?", re.ASCII)  # empty above the index column of pandas
_JSON_STRING = r'\s*"(?:[^"\\]|\\.)*"\s*'
# An object, an array of objects, or an array of several strings.
_JSON_START = re.compile(rf'(\[\s*)?\{{{_JSON_STRING}:|\[{_JSON_STRING},\s*"')
_MIN_RECORD_COUNT = 2  # below a header with unknown names


def reject_table(blocks: Iterable[list[str]], spec: ModelSpec) -> Iterator[list[str]]:
    """Yield `blocks` of lines, unless the first non-blank lines are those of a table."""
    return _check_head(blocks, lambda head: _describe_table(head, spec), "Read a table with --input FILE")


def reject_json(blocks: Iterable[list[str]]) -> Iterator[list[str]]:
    """Yield `blocks` of lines, unless the first non-blank lines are JSON or JSON Lines."""
    return _check_head(blocks, _describe_json, "Extract the texts, as with `jq -r .text`")


def _check_head(
    blocks: Iterable[list[str]], describe: Callable[[Sequence[str]], str | None], remedy: str
) -> Iterator[list[str]]:
    remaining = iter(blocks)
    for block in remaining:
        head = list(islice((line for line in block if not is_blank(line)), _HEAD_LINE_COUNT))
        if head and (problem := describe(head)):
            raise UserError(
                f"Standard input {problem}, but it is read as one input on each line. {remedy}, "
                "or pass --plain-text if each line is a text."
            )
        yield block
        if head:
            break
    yield from remaining


def _describe_table(head: Sequence[str], spec: ModelSpec) -> str | None:
    if problem := _describe_json(head):
        return problem
    header, text_columns = ({*map(normalize_name, names)} for names in (spec.input.header, spec.input.text_columns))
    # One word alone could be a text, unless it names the text column and rows follow it.
    if len(head) > 1 and normalize_name(head[0][:_MAX_HEADER_LENGTH]) in (text_columns or {"text"}):
        return f"starts with the header {head[0]!r}"
    for index, line in enumerate(head):
        for delimiter in _DELIMITERS:
            cells = _split_cells(line, delimiter)
            keys = set(map(normalize_name, cells))
            if len(keys) < 2 or keys.isdisjoint(text_columns | COMMON_NAMES):
                continue
            # Prose such as "text, call or write" has spaces, and the next line need not have as many cells.
            has_name_syntax = index == 0 and not any(" " in cell for cell in cells)
            has_records = index == 0 and len(head) > 1 and len(_split_cells(head[1], delimiter)) == len(cells)
            has_short_cells = all(len(cell.split()) <= 3 and not cell.startswith(" ") for cell in cells)
            known_name_count = len(keys & (header | COMMON_NAMES | {"label", "id"}))
            if (
                (known_name_count > 1 and keys <= header)
                or has_name_syntax
                or (has_short_cells and (has_records or known_name_count > 1))
            ):
                return f"has the header {line[:80]!r}"
    if any(_is_delimited(head, delimiter) for delimiter in _DELIMITERS):
        return f"is a table with the first row {head[0][:80]!r}"
    return None


def _is_delimited(head: Sequence[str], delimiter: str) -> bool:
    """Return whether the first line could be a header with any names, and the records have as many cells."""
    lines = (line[:_MAX_HEADER_LENGTH].replace("\r", " ") for line in head)
    names, *records = csv.reader(lines, delimiter=delimiter)
    if len(names) < 2 or not names[-1] or not all(map(_COLUMN_NAME.fullmatch, names)):
        return False
    if delimiter == "\t" and {"id", "label"}.isdisjoint(map(normalize_name, names)):
        return False  # tabs also separate the texts of a pair
    if len(head) == _HEAD_LINE_COUNT:
        records = records[:-1]  # a quoted cell may continue after the last line of `head`
    return len(records) >= _MIN_RECORD_COUNT and all(len(record) == len(names) for record in records)


def _split_cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:_MAX_HEADER_LENGTH].replace("\r", " ")], delimiter=delimiter))


def _describe_json(head: Sequence[str]) -> str | None:
    start = "".join(line[:_MAX_HEADER_LENGTH].strip() for line in head)
    return "is JSON or JSON Lines" if _JSON_START.match(start) else None
