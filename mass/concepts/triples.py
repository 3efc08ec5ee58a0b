"""The links of a knowledge graph, streamed from ConceptNet's assertions or from a table of triples or pairs."""

import csv
import logging
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from mass.data.files import get_format
from mass.data.options import DEFAULT_READ_OPTIONS, ReadOptions
from mass.data.tables import open_table
from mass.errors import UserError
from mass.text.lines import read_lines

logger = logging.getLogger(__name__)

Link = tuple[str, str]
Row = tuple[int, list[str]]  # a line's number and its fields

_ASSERTION_FIELDS = 5  # edge, relation, start, end, JSON
_SAMPLE = 100_000  # rows that show which column holds the relations
_RELATION = re.compile(r"/r/.*|(?=.*[a-z])([A-Z][a-z]*){2,}|Synonym|Antonym|Causes|Desires|Entails")
_FIRST_HEADINGS = {"head", "subject", "start", "source", "from", "arg1", "concept1", "node1"}
_SECOND_HEADINGS = {"tail", "object", "end", "target", "to", "arg2", "concept2", "node2"}


def concept_of(term: str) -> str:
    return " ".join(term.replace("_", " ").lower().split())


def read_links(
    path: Path, lang: str, columns: Sequence[int] | None = None, options: ReadOptions = DEFAULT_READ_OPTIONS
) -> Iterator[Link]:
    """`columns` count from 0. `lang` chooses among nodes that name their language, such as /c/en/dog."""
    prefix = f"/c/{lang}/"
    if get_format(path) in ("json", "jsonl", "parquet", "xlsx"):
        return _table(_read_typed_rows(path, options), path, prefix, columns)
    lines: Iterator[tuple[int, str]] = enumerate(read_lines(path, options.encoding), start=1)
    first = next(((number, line) for number, line in lines if line.strip(" \t,;")), None)
    if first is None:
        raise UserError(f"The graph {path} is empty.")
    if "\r" in first[1].rstrip():
        raise UserError(f"{path} ends its lines with CR alone. Save it with LF or CRLF.")
    lines = chain([first], lines)
    if first[1].startswith("/a/") and "\t" in first[1] and not columns:
        return _assertions(lines, path, prefix)
    return _table(_rows(lines, first[1], path), path, prefix, columns)


def _assertions(lines: Iterator[tuple[int, str]], path: Path, prefix: str) -> Iterator[Link]:
    for number, line in lines:
        fields = line.rstrip().split("\t")
        if len(fields) != _ASSERTION_FIELDS:
            if line.strip():
                raise UserError(
                    f"{path}, line {number:,}: an assertion has {_ASSERTION_FIELDS} fields between tabs, and this "
                    f"line has {len(fields)}. If the file was cut short, download it again."
                )
        elif fields[2].startswith(prefix) and fields[3].startswith(prefix):
            start, end = _node(fields[2], prefix), _node(fields[3], prefix)
            if start and end:
                yield start, end


def _node(field: str, prefix: str) -> str:
    """/c/en/ice_cream/n  ->  ice cream. Empty for another language, or for a link out of the graph."""
    if field.startswith(prefix):
        return concept_of(field[len(prefix) :].partition("/")[0])
    return "" if field.startswith(("/c/", "http://", "https://")) else concept_of(field)


def _read_typed_rows(path: Path, options: ReadOptions) -> Iterator[Row]:
    """Yield the records of a table, after its header if that names the columns of the concepts."""
    table = open_table(path, options, is_header=lambda names: bool(_headed_columns(list(names))))
    if table.column_names and _headed_columns(names := [name.strip() for name in table.column_names]):
        yield table.first_line, names
    indices = range(table.column_count)
    for line, cells in table.read_rows(indices, optional=indices):
        if any(fields := ["".join(cell).strip() for cell in cells]):
            yield line, fields


def _rows(lines: Iterator[tuple[int, str]], first: str, path: Path) -> Iterator[Row]:
    """Those that are not blank. A row is one line, so a stray quote never swallows the next."""
    separator = "\t" if "\t" in first else max(",;", key=first.count)
    for number, line in lines:
        fields = line.split(separator)
        if '"' in line:
            try:
                fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True))
            except csv.Error:
                if separator != "\t":  # between tabs, quotes need not come in pairs
                    raise UserError(
                        f"{path}, line {number:,}: a quote is not closed at the end of its field."
                    ) from None
        fields = [field.strip() for field in fields]
        if any(fields):
            yield number, fields


def _table(rows: Iterator[Row], path: Path, prefix: str, columns: Sequence[int] | None) -> Iterator[Link]:
    sample = list(islice(rows, _SAMPLE))
    if not sample:
        return
    width = _width(sample[0][1])
    if headed := _headed_columns(sample[0][1]):
        del sample[0]
    if width < 2 and not headed:
        raise UserError(
            f"{path}, line {sample[0][0]:,}: expected a relation and two concepts, separated by tabs or commas; "
            f"found {sample[0][1][0][:60]!r}."
        )
    start, end = columns or headed or _concept_columns([fields for _, fields in sample], width, path)
    needed = max(start + 1, end + 1, min(width, 3))
    for number, fields in chain(sample, rows):
        if len(fields) < needed or not fields[start] or not fields[end]:
            raise UserError(
                f"{path}, line {number:,}: expected {needed} fields or more, with concepts in columns {start + 1} and "
                f"{end + 1}; found {str(fields)[:80]}."
            )
        if width == 2 and _width(fields) > 2 and not columns:
            raise UserError(f"{path}, line {number:,} has {len(fields)} fields, and the first line has 2.")
        if (first := _node(fields[start], prefix)) and (second := _node(fields[end], prefix)):
            yield first, second


def _width(fields: list[str]) -> int:
    """A spreadsheet may add empty columns."""
    return max(place for place, field in enumerate(fields, start=1) if field)


def _headed_columns(fields: list[str]) -> list[int] | None:
    names = [field.lower() for field in fields]
    found = [[names.index(name) for name in headings & {*names}] for headings in (_FIRST_HEADINGS, _SECOND_HEADINGS)]
    is_triple = any(_RELATION.fullmatch(field) for field in fields)  # "head RelatedTo tail" is no heading
    return [min(places) for places in found] if all(found) and not is_triple else None


def _concept_columns(rows: list[list[str]], width: int, path: Path) -> list[int]:
    """Of the first three columns, the relations are in the one with ConceptNet's names, or with far fewer values."""
    nodes = [place for place in range(width) if any(row[place].startswith("/c/") for row in rows if len(row) > place)]
    if width == 2 or len(nodes) == 2:  # such as assertions that a spreadsheet has saved
        return [0, 1] if width == 2 else nodes
    values = [{row[place] for row in rows if len(row) > place} for place in range(3)]
    if any(all(re.fullmatch(r"[-+\d.,]*", value) for value in column) for column in values):
        relations = []  # row numbers or weights
    elif len(relations := [place for place in range(3) if all(map(_RELATION.fullmatch, values[place]))]) != 1:
        middle = sorted(map(len, values))[1]
        relations = [place for place in range(3) if 2 * len(values[place]) <= middle]
    if len(relations) != 1:
        raise UserError(
            f"{path}: cannot tell which columns hold the concepts in rows such as {str(rows[0])[:80]}. "
            "Name them, for example with --columns 1,3."
        )
    start, end = (place for place in range(3) if place not in relations)
    logger.info(f"{path}: taking the concepts from columns {start + 1} and {end + 1}; --columns chooses others")
    return [start, end]
