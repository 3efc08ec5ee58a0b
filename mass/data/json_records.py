"""Streaming parsers that yield the records of a JSON file in blocks."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import batched, repeat
from pathlib import Path
from typing import Any

from mass.data.cells import normalize_name
from mass.data.table import HeaderPredicate
from mass.errors import UserError
from mass.text.json_values import DEEPEST_NESTING, build_nesting_error, is_too_deep, parse_json
from mass.text.lines import LONGEST_LINE, read_chunks, read_lines

Block = tuple[Sequence[int], list[dict[str, Any]]]  # line or record numbers, and the records; never empty

_ADVICE = 'Write a whole object on each line, such as {"label": 1, "text": "fine"}, or an array of such objects.'
_BLOCK_RECORD_COUNT = 256
_DECODER = json.JSONDecoder()
_WHITESPACE = re.compile(r"[ \t\r\n]*")


def read_json_lines(path: Path, encoding: str) -> Iterator[Block]:
    numbered = ((number, line) for number, line in enumerate(read_lines(path, encoding), start=1) if line.strip())
    for batch in batched(numbered, _BLOCK_RECORD_COUNT):
        numbers, lines = zip(*batch, strict=True)
        yield numbers, _parse_at_once(lines) or [_parse_line(line, f"{path}, line {number}") for number, line in batch]


def _parse_at_once(lines: Sequence[str]) -> list[Any] | None:
    """Parse `lines` with one call, which is several times faster. Return None if any line needs its own check."""
    bracket_count = max(map(str.count, lines, repeat("["))) + max(map(str.count, lines, repeat("{")))
    if bracket_count <= DEEPEST_NESTING:
        with suppress(ValueError, RecursionError):
            records = _DECODER.decode("[" + ",\n".join(lines) + "]")
            if len(records) == len(lines) and set(map(type, records)) == {dict}:
                return list(records)
    return None


def _parse_line(line: str, where: str) -> dict[str, Any]:
    try:
        return _check_record(parse_json(line, where), where)
    except json.JSONDecodeError as error:
        raise UserError(f"{where} is not valid JSON ({error.msg}). {_ADVICE}") from None


def _check_record(value: Any, where: str) -> dict[str, Any]:
    if isinstance(value, str):
        return {"text": value}
    if not isinstance(value, dict):
        raise UserError(f"{where} is not a JSON object. {_ADVICE}")
    return value


def read_json_array(path: Path, encoding: str) -> Iterator[Block]:
    """Read the elements of a top-level array, or a sequence of top-level objects that may span lines."""
    start = 1
    for batch in batched(_JsonScanner(path, encoding).read_records(), _BLOCK_RECORD_COUNT):
        yield range(start, start + len(batch)), list(batch)
        start += len(batch)


class _JsonScanner:
    """Decodes one value at a time from a sliding window of the file."""

    def __init__(self, path: Path, encoding: str) -> None:
        self._path, self._chunks = path, read_chunks(path, encoding)
        self._text, self._offset, self._dropped_line_count = "", 0, 0

    def read_records(self) -> Iterator[dict[str, Any]]:
        if self._peek() != "[":
            while self._peek():
                yield self._decode_record()
            return
        self._offset += 1
        separator = self._peek() if self._peek() == "]" else ","
        self._offset += separator == "]"
        while separator == ",":
            self._peek()
            yield self._decode_record()
            if (separator := self._peek()) not in (",", "]"):
                raise self._build_error("Expecting ',' or ']'", self._offset)
            self._offset += 1
        if self._peek():
            raise self._build_error("Extra data", self._offset)

    def _peek(self) -> str:
        """Skip whitespace, and return the next character, or "" at the end of the file."""
        while (character := self._text[self._offset : self._offset + 1]) in " \t\r\n":
            if character:
                self._offset = _WHITESPACE.match(self._text, self._offset).end()  # type: ignore[union-attr]
            elif not self._extend_window():
                break
        return character

    def _decode_record(self) -> dict[str, Any]:
        while True:
            start = self._offset
            try:
                value, self._offset = _DECODER.raw_decode(self._text, start)
                break
            except json.JSONDecodeError as error:
                # An error far before the end of the window is not caused by that end, unless a string is open.
                is_truncated = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated string")
                if not (is_truncated and len(self._text) - start < 8 * LONGEST_LINE and self._extend_window()):
                    raise self._build_error(error.msg, error.pos) from None
            except (RecursionError, ValueError):
                return _parse_line(self._text[start:], self._locate(start))  # raises the error for the limit
        if self._offset - start > 2 * DEEPEST_NESTING:
            bracket_count = self._text.count("[", start, self._offset) + self._text.count("{", start, self._offset)
            if bracket_count > DEEPEST_NESTING and is_too_deep(value):
                raise build_nesting_error(self._locate(start))
        if type(value) is dict:
            return value
        return _check_record(value, "" if type(value) is str else self._locate(start))

    def _extend_window(self) -> bool:
        """Drop what is parsed and at least double the rest, so that a long value is parsed in linear time."""
        parts, added_length = [self._text[self._offset :]], 0
        while added_length <= len(parts[0]) and (chunk := next(self._chunks, None)) is not None:
            parts.append(chunk)
            added_length += len(chunk)
        if added_length:
            self._dropped_line_count += self._text.count("\n", 0, self._offset)
            self._text, self._offset = "".join(parts), 0
        return added_length > 0

    def _locate(self, offset: int) -> str:
        line = self._dropped_line_count + self._text.count("\n", 0, offset) + 1
        return f"{self._path}, line {line}"

    def _build_error(self, problem: str, offset: int) -> UserError:
        return UserError(f"{self._locate(offset)} is not valid JSON ({problem}). {_ADVICE}")


def unwrap_records(document: dict[str, Any], is_header: HeaderPredicate) -> list[dict[str, Any]] | None:
    """Return the records of a file whose only object is a whole table, or None if that object is one record."""
    values = list(document.values())
    if values and all(isinstance(value, dict) and value and all(map(str.isdecimal, value)) for value in values):
        # The default of pandas' to_json: {"text": {"0": "a", "1": "b"}, "label": {"0": 1, "1": 0}}
        return [{name: column.get(key) for name, column in document.items()} for key in values[0]]
    names, rows = document.get("columns"), document.get("data", ())
    if isinstance(names, list) and _is_array_of(list, rows) and set(map(len, rows)) == {len(names)}:
        return [dict(zip(map(str, names), row, strict=True)) for row in rows]  # pandas' orient="split"
    arrays = [value for value in values if _is_array_of(dict, value)]
    if len(arrays) == 1 and not is_header(list(map(normalize_name, document))):
        return list(arrays[0])  # {"data": [{...}, {...}]}
    if _is_array_of(list, values) and len(set(map(len, values))) == 1 and not arrays:
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]  # {"text": ["a", "b"]}
    return None


def _is_array_of(kind: type, value: Any) -> bool:
    return isinstance(value, list) and set(map(type, value)) == {kind}
