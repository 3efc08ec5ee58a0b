"""JSON Lines and JSON arrays."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice, repeat
from operator import itemgetter
from pathlib import Path
from typing import Any

from mass.data.cells import MISSING, Cell, normalize_name, render_column
from mass.data.files import get_format
from mass.data.json_records import Block, read_json_array, read_json_lines, unwrap_records
from mass.data.table import HeaderPredicate, Table
from mass.errors import UserError
from mass.text.lines import read_chunks

_SURROGATE = re.compile("[\ud800-\udfff]")
_MAX_NESTED_COLUMN_COUNT = 1000  # beyond this, an object is a mapping of data, and not a group of columns

KeyPath = tuple[str, ...]


class JsonTable(Table):
    """The columns are the keys of all records, in order of first occurrence. Nested keys are columns of their own."""

    def __init__(self, path: Path, encoding: str, is_header: HeaderPredicate) -> None:
        self.path, self._encoding = path, encoding
        start = next(filter(None, map(str.lstrip, read_chunks(path, encoding))), "")
        first_line = start.partition("\n")[0].rstrip()
        is_line_delimited = not start.startswith("[") and (first_line.endswith("}") or get_format(path) != "json")
        self.format = "jsonl" if is_line_delimited and first_line != "{" else "json"
        self._unwrapped: list[Any] | None = None
        if get_format(path) == "json" and len(head := list(islice(self._read_records(), 2))) == 1:
            self._unwrapped = unwrap_records(head[0], is_header)
        if self.format == "json" or self._unwrapped:
            self.line_unit = "record"
        self._find_columns()

    @property
    def raw_column_names(self) -> tuple[str, ...]:
        return self._top_level_keys

    def read_rows(
        self, indices: Sequence[int], optional: Collection[int] = ()
    ) -> Iterator[tuple[int, tuple[Cell, ...]]]:
        for lines, records in self._read_blocks():
            columns = [self._get_cells(lines, records, index, is_optional=index in optional) for index in indices]
            yield from zip(lines, zip(*columns, strict=True) if columns else repeat((), len(lines)), strict=True)

    def read_raw_rows(self) -> Iterator[Sequence[Any]]:
        return ([record.get(key, MISSING) for key in self._top_level_keys] for record in self._read_records())

    def _read_blocks(self) -> Iterator[Block]:
        if self._unwrapped:
            return iter([(range(1, len(self._unwrapped) + 1), self._unwrapped)])
        return (read_json_lines if self.format == "jsonl" else read_json_array)(self.path, self._encoding)

    def _read_records(self) -> Iterator[dict[str, Any]]:
        return chain.from_iterable(records for _, records in self._read_blocks())

    def _find_columns(self) -> None:
        tree: dict[str, Any] = {}
        for index, (lines, records) in enumerate(self._read_blocks()):
            self.first_line = self.first_line if index else lines[0]
            _add_keys(tree, records)
        self._top_level_keys, self._key_paths = tuple(tree), list(_list_key_paths(tree))
        self.column_names, self.column_count = tuple(map(".".join, self._key_paths)), len(self._key_paths)

    def _get_cells(self, lines: Sequence[int], records: list[Any], index: int, *, is_optional: bool) -> list[Cell]:
        name, values = ".".join(self._key_paths[index]), records
        try:
            for key in self._key_paths[index]:
                values = list(map(itemgetter(key), values))
        except (KeyError, TypeError):
            values = [_look_up(record, self._key_paths[index]) for record in records]
            if not is_optional and MISSING in values:
                row = values.index(MISSING)
                keys = ", ".join(repr(key[:40]) for key in records[row])
                raise UserError(f"{self.locate(lines[row])}: there is no column {name!r} among {keys}.") from None
        cells = render_column(values)
        text = "".join(map("".join, cells) if tuple in map(type, cells) else cells)
        if not text.isascii() and (match := _SURROGATE.search(text)):
            line = next(line for line, cell in zip(lines, cells, strict=True) if match[0] in "".join(cell))
            raise UserError(
                f"{self.locate(line)}: {name!r} holds {match[0]!a}, which is only half of a character. Remove it."
            )
        return cells


def _add_keys(tree: dict[str, Any], objects: list[dict[str, Any]]) -> None:
    """Add the keys of `objects` to `tree`, which maps a key to the tree of its nested keys, or to None for a leaf."""
    for key in dict.fromkeys(chain.from_iterable(objects)):
        tree.setdefault(key, {})
    if dict not in map(type, chain.from_iterable(map(dict.values, objects))):
        return
    nested: dict[str, list[dict[str, Any]]] = {}
    for key, value in chain.from_iterable(map(dict.items, objects)):
        if type(value) is dict:
            nested.setdefault(key, []).append(value)
    for key, values in nested.items():
        if tree[key] is not None:
            _add_keys(tree[key], values)
            if len(tree[key]) > _MAX_NESTED_COLUMN_COUNT:
                tree[key] = None


def _list_key_paths(tree: dict[str, Any]) -> Iterator[KeyPath]:
    for key, subtree in tree.items():
        yield from ((key, *inner) for inner in _list_key_paths(subtree)) if subtree else [(key,)]


def _look_up(value: Any, key_path: KeyPath) -> Any:
    """Return the value at `key_path`, whose keys this record may spell in another case."""
    for key in key_path:
        if not isinstance(value, dict):
            return None if value is None else MISSING
        actual = key if key in value else next((k for k in value if normalize_name(k) == normalize_name(key)), key)
        value = value.get(actual, MISSING)
    return value
