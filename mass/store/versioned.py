"""The JSON files that describe a folder. Each carries a format version, and a newer one is refused."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from mass.errors import UserError
from mass.store.atomic import write_file
from mass.text.json_values import read_json


def write_versioned(path: Path, version: int, fields: Mapping[str, Any]) -> None:
    text = json.dumps({"format_version": version, **fields}, indent=2, ensure_ascii=False)
    write_file(path, f"{text}\n".encode())


def read_versioned[Content](path: Path, newest: int, build: Callable[..., Content], remedy: str) -> Content | None:
    """None if there is no such file. `build` takes its fields by name, and `remedy` is the advice for a damaged one."""
    if not path.is_file():
        return None
    try:
        fields = read_json(path, remedy)
        if (version := fields.pop("format_version")) <= newest:
            return build(**fields)
    except UserError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is damaged ({error!r}). {remedy}") from None
    raise UserError(f"{path} has format version {version}; this release reads up to {newest}. Upgrade it.")
