"""File names: the table format that a name implies, and the files in a directory."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from mass.errors import UserError

_FORMATS = {
    ".csv": "csv",
    ".psv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".parquet": "parquet",
    ".pq": "parquet",
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "xlsx"),
}
# Hidden files, Office lock files, and what archivers, Spark, Windows and Hugging Face write next to data.
_METADATA_NAME = re.compile(
    r"(\.|~\$).*|_(success|(common_)?metadata|_macosx|_pycache__)|thumbs\.db|desktop\.ini"
    r"|(readme|licen[sc]e|copying)(\.(md|txt|rst))?|(dataset_(infos?|dict)|state)\.json",
    re.IGNORECASE,
)


def get_suffix(path: Path) -> str:
    """Return the lower-case suffix before any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def get_format(path: Path) -> str | None:
    """Return "csv", "tsv", "jsonl", "json", "parquet" or "xlsx" (any workbook), or None for another file name."""
    return _FORMATS.get(get_suffix(path))


def expand_paths(paths: Iterable[Path], accept: Callable[[Path], bool] | None = None) -> list[Path]:
    """Replace each directory in `paths` by its data files for which `accept` is true, recursively and sorted."""
    files: dict[Path, Path] = {}  # by resolved path
    for path in paths:
        members = list(filter(accept, _list_files(path, frozenset()))) if path.is_dir() else [path]
        if not members:
            raise UserError(f"The directory {path} contains no data files.")
        for member in members:
            if (resolved := member.resolve()) in files:
                raise UserError(f"{member} is given twice. Name each file once.")
            files[resolved] = member
    return list(files.values())


def _list_files(directory: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    if (resolved := directory.resolve()) in ancestors:  # a cycle of symbolic links
        return
    for path in sorted(directory.iterdir(), key=_get_natural_key):
        if not _METADATA_NAME.fullmatch(path.name):
            yield from _list_files(path, ancestors | {resolved}) if path.is_dir() else [path]


def _get_natural_key(path: Path) -> tuple[list[str | int], str]:
    """Sort part-2 before part-10."""
    parts = re.split("([0-9]+)", path.name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name
