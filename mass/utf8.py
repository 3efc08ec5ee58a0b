"""Bytes to text. A byte order mark decides the encoding; without one, the caller's `encoding` applies."""

import codecs
import io
import json
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from mass.errors import UserError

DEFAULT_ENCODING = "utf-8"

_BOM_ENCODINGS = ("utf-8-sig", "utf-16", "utf-32")
# Web text may contain a stray NUL. Several within the first characters mean binary data, which may still decode.
_HEAD_LENGTH, _MAX_NUL_COUNT = 64, 2
_BINARY_FORMATS = {
    b"\x1f\x8b": "is compressed with gzip. Decompress it",
    b"PK\x03\x04": "is a zip archive or a workbook. Extract the archive; a workbook is read where a table is accepted, "
    "if its name ends in .xlsx",
    b"PAR1": "is a Parquet file. It is read where a table is accepted, if its name ends in .parquet",
    b"\xd0\xcf\x11\xe0": "is an old or encrypted Office document. Save it as .xlsx without a password, or as text",
    b"BZh9": "is compressed with bzip2. Decompress it",
    b"\xfd7zXZ": "is compressed with xz. Decompress it",
    b"\x28\xb5\x2f\xfd": "is compressed with Zstandard. Decompress it",
}


def check_encoding(encoding: str) -> str:
    """Return `encoding` if it names a text codec."""
    try:
        return io.TextIOWrapper(io.BytesIO(), encoding).encoding
    except LookupError:
        raise UserError(f"Unknown encoding {encoding!r}. Examples are utf-8, cp1252, gb18030 and utf-16-le.") from None


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    return "".join(decode_unsplit([data], name, encoding))


def decode_unsplit(chunks: Iterable[bytes], name: str, encoding: str | None) -> Iterator[str]:
    """`decode_chunks` for a caller that does not count lines."""
    line_count = 0
    for text in decode_chunks(chunks, name, encoding, lambda: line_count):  # noqa: B023
        line_count += text.count("\n")
        yield text


def decode_chunks(
    chunks: Iterable[bytes], name: str, encoding: str | None, get_line_count: Callable[[], int]
) -> Iterator[str]:
    """Decode the consecutive `chunks` of the file that errors call `name`, without its byte order mark.

    `encoding` is the value of --encoding. None means UTF-8 in a file to which that option does not apply.
    `get_line_count` returns the line feeds in the text so far, which a caller that splits lines knows at no cost.
    """
    chunks, head = filter(None, chunks), b""
    while len(head) < 4 and b"\n" not in head and (chunk := next(chunks, b"")):  # a prompt must not wait for 4 bytes
        head += chunk
    codec = marked if (marked := json.detect_encoding(head)) in _BOM_ENCODINGS else encoding or DEFAULT_ENCODING
    decoder = codecs.getincrementaldecoder(codec)()
    carriage_return_count = 0  # these end the lines of a text without any line feed
    for chunk in chain([head], chunks, [b""]):
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeDecodeError as error:
            has_option = encoding is not None and marked not in _BOM_ENCODINGS
            if "\n".encode(codec).count(0) == 0:  # UTF-16 and UTF-32 text contains NUL bytes
                _reject_binary(head, name, has_option=has_option, has_nuls=0 in head[:_HEAD_LENGTH])
            before = error.object[: error.start].decode(error.encoding, "replace")
            if get_line_count() or b"\n" in error.object:
                line = get_line_count() + before.count("\n") + 1
            else:
                line = carriage_return_count + before.count("\r") + 1
            raise _build_decode_error(error, f"{name}, line {line}", codec, has_option=has_option) from None
        except UnicodeError as error:
            raise UserError(f"{name} is not valid {codec.upper()} ({error}). Pass another --encoding.") from None
        if chunk is head and (nul_count := text.count("\0", 0, _HEAD_LENGTH)):
            _reject_binary(head, name, has_option=encoding is not None, has_nuls=nul_count > _MAX_NUL_COUNT)
        if not get_line_count() and "\n" not in text:
            carriage_return_count += text.count("\r")
        yield text


def _reject_binary(head: bytes, name: str, *, has_option: bool, has_nuls: bool) -> None:
    for signature, description in _BINARY_FORMATS.items():
        if head.startswith(signature):
            raise UserError(f"{name} {description}.")
    if has_nuls:
        remedy = "pass --encoding utf-16-le or utf-16-be" if has_option else "save it as UTF-8"
        raise UserError(
            f"{name} contains NUL bytes, so it is a binary file such as a model, and not text. Check the file name. "
            f"If it is UTF-16 without a byte order mark, {remedy}."
        )


def _build_decode_error(error: UnicodeDecodeError, where: str, codec: str, *, has_option: bool) -> UserError:
    remedy = "Pass the file's encoding, such as --encoding cp1252." if has_option else "Save the file as UTF-8."
    codec = codec.removesuffix("-sig").upper()
    return UserError(f"{where}: byte 0x{error.object[error.start]:02x} is not valid {codec}. {remedy}")
