"""A temporary file for the texts of tables, which are slow to parse and are needed several times."""

import os
import weakref
from collections.abc import Iterator, Sequence
from itertools import chain
from tempfile import TemporaryFile

Extent = tuple[int, int]  # the size and the offset of a block, in bytes


class Spool:
    """The file has no name, so it disappears with this object or with the process."""

    def __init__(self) -> None:
        self._file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def write(self, lines: Sequence[str]) -> Extent:
        """Append a non-empty block of `lines`, none of which contains a line feed."""
        offset = self._file.tell()
        return self._file.write("\n".join(lines).encode()), offset

    def read(self, extents: Sequence[Extent]) -> Iterator[str]:
        self._file.flush()
        return chain.from_iterable(os.pread(self._file.fileno(), *extent).decode().split("\n") for extent in extents)
