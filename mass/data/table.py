"""The interface that every table format implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from mass.data.cells import Cell, normalize_name
from mass.errors import UserError

__all__ = ["Cell", "HeaderPredicate", "Table", "format_count", "normalize_name"]

HeaderPredicate = Callable[[Sequence[str]], bool]  # takes the normalized cells of a row

_INDEX_NAMES = ("", "unnamed: 0", "__index_level_0__")  # of the index that pandas writes
_MAX_LISTED_COLUMNS = 30


def format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


class Table(ABC):
    """An open table. Each `read_` method streams the file again, and all of them yield the same rows."""

    path: Path
    format: str
    column_names: tuple[str, ...] | None  # None without a header; a nested key is "outer.inner"
    column_count: int
    first_line: int = 1  # of the header, or else of the first row
    line_unit: str = "line"

    @abstractmethod
    def read_rows(
        self, indices: Sequence[int], optional: Collection[int] = ()
    ) -> Iterator[tuple[int, tuple[Cell, ...]]]:
        """Yield each row's line number and its cells in the columns `indices`.

        A JSON record may lack the columns in `optional`, which then give "".
        """

    @abstractmethod
    def read_raw_rows(self) -> Iterator[Sequence[Any]]:
        """Yield each row's unchanged values, in the order of `raw_column_names`."""

    @property
    def raw_column_names(self) -> tuple[str, ...] | None:
        """The names of the top-level columns."""
        return self.column_names

    def read_texts(
        self, indices: Sequence[int], optional: Collection[int] = ()
    ) -> Iterator[tuple[int, tuple[str, ...]]]:
        """Like `read_rows`, but a list is an error."""
        for line, cells in self.read_rows(indices, optional):
            if tuple in map(type, cells):
                index = indices[list(map(type, cells)).index(tuple)]
                name = repr(self.column_names[index]) if self.column_names else f"column {index + 1}"
                raise UserError(f"{self.locate(line)}: {name} holds several values. It must be one string or number.")
            yield line, cast("tuple[str, ...]", cells)

    def locate(self, line: int) -> str:
        return f"{self.path}, {self.line_unit} {line}"

    def match_columns(self, name: str) -> list[int]:
        """Return the indices of the columns called `name`: exactly, or else normalized, or else as a nested key."""
        names, key = list(enumerate(self.column_names or ())), normalize_name(name)
        return (
            [index for index, actual in names if actual == name]
            or [index for index, actual in names if normalize_name(actual) == key]
            or [index for index, actual in names if normalize_name(actual).endswith(f".{key}")]
        )

    def find_column(self, name: str, flag: str) -> int:
        """Return the index of the column with this name, or this number from 1. Errors name `flag`."""
        where, indices = self.locate(self.first_line), self.match_columns(name)
        if len(indices) == 1:
            return indices[0]
        if name.isdecimal():
            if 1 <= int(name) <= self.column_count:
                return int(name) - 1
            count = format_count(self.column_count, "column")
            raise UserError(f"{where}: found {count}, so there is no column {name}. They are counted from 1.")
        if self.column_names is None:
            raise UserError(f"{where}: no header contains the column {name!r}. Give {flag} a number from 1.")
        problem = "more than one" if indices else "no"
        raise UserError(
            f"{where}: there is {problem} column {name!r} among {self.format_column_names()}. Name one with {flag}."
        )

    def format_column_names(self) -> str:
        names = self.column_names or ()
        return ", ".join(repr(name[:40]) for name in names[:_MAX_LISTED_COLUMNS]) + ", ..." * (
            len(names) > _MAX_LISTED_COLUMNS
        )

    @cached_property
    def data_columns(self) -> tuple[int, ...]:
        """The indices of all columns but the empty ones and the index of pandas."""
        return tuple(index for index in self._nonempty_columns if not self._is_index(index))

    @cached_property
    def _nonempty_columns(self) -> Sequence[int]:
        return range(self.column_count)

    def _is_index(self, index: int) -> bool:
        if self.column_names is None or (name := normalize_name(self.column_names[index])) not in _INDEX_NAMES:
            return False
        if name:
            return True
        return index == self._nonempty_columns[0] and all(
            isinstance(cell, str) and (cell or "0").isdecimal() for _, (cell,) in self.read_rows([index], [index])
        )
