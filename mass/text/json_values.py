"""JSON that users and other programs wrote."""

import json
from pathlib import Path
from typing import Any

from mass.errors import UserError
from mass.text.lines import read_text

DEEPEST_NESTING = 200

_PLAIN = json.JSONDecoder()
_NUMBERS_AS_TEXT = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)


def parse_json(text: str, where: str, *, numbers_as_text: bool = False) -> Any:
    """Bad syntax raises JSONDecodeError, so that the caller can say which form it expects."""
    try:
        value = (_NUMBERS_AS_TEXT if numbers_as_text else _PLAIN).decode(text)
        if text.count("[") + text.count("{") <= DEEPEST_NESTING or not is_too_deep(value):
            return value
    except RecursionError:  # at a depth that differs between versions of Python
        pass
    except ValueError as error:
        if isinstance(error, json.JSONDecodeError):
            raise
        raise UserError(f"{where}: an integer has too many digits. Write it as a string.") from None
    raise build_nesting_error(where)


def build_nesting_error(where: str) -> UserError:
    return UserError(f"{where}: the JSON is nested more than {DEEPEST_NESTING} levels deep, which is the limit.")


def read_json(path: Path, advice: str = "Download it again.") -> dict[str, Any]:
    """A file that holds one object."""
    try:
        fields = parse_json(read_text(path), str(path))
    except json.JSONDecodeError as error:
        raise UserError(f"{path} is damaged ({error}). {advice}") from None
    if not isinstance(fields, dict):
        raise UserError(f"{path} is damaged (it holds no JSON object). {advice}")
    return fields


def is_too_deep(value: Any) -> bool:
    level: list[Any] = [[value]]
    for _ in range(DEEPEST_NESTING + 1):
        members = (outer.values() if isinstance(outer, dict) else outer for outer in level)
        level = [inner for values in members for inner in values if isinstance(inner, (list, dict))]
    return bool(level)
