"""The one definition of a line: text ended by LF or CRLF. CR alone ends lines only in a text without any LF."""

import gzip
import os
import select
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO

from mass import utf8
from mass.errors import UserError

LONGEST_LINE = 128 << 20  # characters; text8 is one line of 100 MB

_BLOCK_BYTES = 1 << 20
_SMALL_BLOCK_BYTES = 1 << 16  # a block and its lines fit in the CPU cache, and the allocator reuses their memory
_PAUSE_SECONDS = 0.005


def plain_or_gzipped(path: Path) -> Path | None:
    return next((found for found in (path, Path(f"{path}.gz")) if found.exists()), None)


def require_regular_file(path: Path) -> None:
    """For a reader that opens its file again. A pipe would then silently lack its start."""
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file.")
    if not path.is_file() and (path.exists() or path == Path("-")):
        raise UserError(
            f"{path} is a pipe or a device, not a regular file. It must be read more than once, so save the text in "
            "a file, which may be gzipped."
        )


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """The lines of a text file, without their endings. A name that ends in `.gz` is decompressed.

    `encoding` is the value of --encoding, or None for a file that must be UTF-8. A byte order mark overrides it.
    """
    return chain.from_iterable(_decode_blocks(_read_bytes(path, _SMALL_BLOCK_BYTES), str(path), encoding))


def read_blocks(path: Path, encoding: str | None = None) -> Iterator[list[str]]:
    """Those lines, about a megabyte at a time."""
    return _decode_blocks(_read_bytes(path, _BLOCK_BYTES), str(path), encoding)


def read_line_chunks(path: Path, encoding: str | None = None) -> Iterator[str]:
    """The text in chunks of whole lines, with their endings."""
    chunks, name, line_count = _read_bytes(path, _BLOCK_BYTES), str(path), 0

    def get_line_count() -> int:
        return line_count

    for text in _align_to_lines(utf8.decode_chunks(chunks, name, encoding, get_line_count), name, get_line_count):
        line_count += text.count("\n")
        yield text


def read_chunks(path: Path, encoding: str | None = None) -> Iterator[str]:
    """The text in chunks that may end anywhere, so that its lines may have any length."""
    return utf8.decode_unsplit(_read_bytes(path, _BLOCK_BYTES), str(path), encoding)


def read_text(path: Path, encoding: str | None = None) -> str:
    """A file that is parsed as a whole. Its lines keep their endings."""
    return "".join(read_chunks(path, encoding))


@contextmanager
def open_binary(path: Path) -> Iterator[IO[bytes] | gzip.GzipFile]:
    with gzip.open(path) if is_gzipped(path) else path.open("rb") as stream:
        try:
            yield stream
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise UserError(f"{path} is not a complete gzip file ({error}). Compress or download it again.") from None


def decode_lines(stream: IO[bytes], name: str, encoding: str | None = None) -> Iterator[str]:
    """The lines of an open stream, which errors call `name`. Reads ahead, so it does not suit a live prompt."""
    return chain.from_iterable(_decode_blocks(iter(partial(stream.read, _SMALL_BLOCK_BYTES), b""), name, encoding))


def arriving_lines(
    descriptor: int, name: str, block_bytes: int = _BLOCK_BYTES, encoding: str | None = None
) -> Iterator[list[str]]:
    """Lines in groups of up to about `block_bytes`. A group ends early rather than wait for a writer that pauses."""
    return _decode_blocks(_read_available_bytes(descriptor, block_bytes), name, encoding)


def split_lines(chunk: str) -> list[str]:
    lines = chunk.split("\n")  # splitlines would also split at CR, U+0085 and U+2028
    if not lines[-1]:
        lines.pop()
    if "\r" in chunk:
        lines = [line.rstrip("\r") for line in lines]  # Python's csv module often writes CR CR LF on Windows
    return lines


def _read_available_bytes(descriptor: int, size: int) -> Iterator[bytes]:
    pending = bytearray()
    while data := os.read(descriptor, size):
        pending += data
        if len(pending) >= size or not select.select([descriptor], [], [], _PAUSE_SECONDS)[0]:
            yield bytes(pending)
            pending.clear()
    yield bytes(pending)


def _read_bytes(path: Path, size: int) -> Iterator[bytes]:
    with open_binary(path) as stream:
        yield from iter(partial(stream.read, size), b"")


def _decode_blocks(chunks: Iterable[bytes], name: str, encoding: str | None) -> Iterator[list[str]]:
    def get_line_count() -> int:
        return line_count

    line_count = 0
    for text in _align_to_lines(utf8.decode_chunks(chunks, name, encoding, get_line_count), name, get_line_count):
        line_count += len(lines := split_lines(text))
        yield lines


def _align_to_lines(chunks: Iterable[str], name: str, get_line_count: Callable[[], int]) -> Iterator[str]:
    """Regroup `chunks`, each shorter than LONGEST_LINE, so that they end with a line."""
    pending: list[str] = []  # the start of an incomplete line
    pending_length, has_line_feed = 0, False
    for chunk in chunks:
        end = chunk.rfind("\n") + 1
        if pending_length + (chunk.index("\n") if end else len(chunk)) > LONGEST_LINE:
            raise UserError(
                f"{name}, line {get_line_count() + 1} is longer than the limit of {LONGEST_LINE:,} characters. "
                "Check that the file is text, and that its lines end in LF or CRLF."
            )
        if end:
            text, pending, pending_length, has_line_feed = "".join([*pending, chunk[:end]]), [], 0, True
            yield text
        pending.append(chunk[end:])
        pending_length += len(chunk) - end
    if text := "".join(pending):
        pending.clear()
        yield text if has_line_feed else text.replace("\r", "\n")


def require_same_length(line_counts: list[tuple[str, int]]) -> None:
    """Refuse files, given as (name, number of lines), that should match line for line but cannot."""
    first_name, first_count = line_counts[0]
    for name, count in line_counts[1:]:
        if count != first_count:
            raise UserError(
                f"{first_name} has {first_count:,} lines but {name} has {count:,}. They must match line for line. "
                "Blank lines count, and a carriage return alone does not end a line."
            )
