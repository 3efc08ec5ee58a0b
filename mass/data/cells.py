"""Typed values as text, so that a table gives the same cells in every format."""

import datetime
import json
import re
from decimal import Decimal
from typing import Any

Cell = str | tuple[str, ...]  # a tuple is a typed list, from JSON or Parquet

_LINE_BREAK = re.compile("[\r\n]+")
_MAX_EXACT_INTEGER = 2**53


class _Missing:
    """The value of a key that a JSON record lacks. Unlike null, it is not written back."""

    def __reduce__(self) -> str:
        return "MISSING"


MISSING = _Missing()


def normalize_name(name: str) -> str:
    """Return the form in which column names are compared."""
    return name.strip().strip('"').casefold()


def render_column(values: list[Any]) -> list[Any]:
    """Return `render_cell` of each value. Columns of plain strings or integers need no call per value."""
    types = set(map(type, values))
    if types == {str} and "\n" not in (joined := "".join(values)) and "\r" not in joined:
        return values
    return list(map(str if types == {int} else render_cell, values))


def render_cell(value: Any) -> Cell:
    """Return `value` as one line of text, or a list as a tuple of those."""
    if type(value) is str:
        return _LINE_BREAK.sub(" ", value) if "\n" in value or "\r" in value else value
    if isinstance(value, list | tuple):
        return tuple(_LINE_BREAK.sub(" ", format_value(item)) for item in value)
    return _LINE_BREAK.sub(" ", format_value(value))


def format_value(value: Any) -> str:
    """Return `value` as text. A workbook stores 1 and 1.0 alike, so both give "1"; null and NaN give ""."""
    match value:
        case str():
            return value
        case bool():
            return "true" if value else "false"
        case int():
            return str(value)
        case float() if value.is_integer() and abs(value) <= _MAX_EXACT_INTEGER:
            return str(int(value))
        case float():
            return "" if value != value else repr(float(value))
        case None | _Missing():
            return ""
        case Decimal():
            return format(value.normalize(), "f")
        case datetime.datetime() if value.tzinfo is None and value.time() == datetime.time():
            return value.date().isoformat()
        case bytes():
            return value.decode(errors="backslashreplace")
        case list() | tuple() | dict():
            return json.dumps(value, ensure_ascii=False, default=format_value)
    return str(value)
