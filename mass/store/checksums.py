"""CRC-32 checksums of a model directory's files. They detect corruption and mixed-up files, not tampering."""

import zlib
from pathlib import Path

_BINARY_SUFFIXES = (".safetensors", ".model")
_CHUNK_BYTES = 1 << 18  # fits the L2 cache


def compute_checksum(name: str, content: bytes) -> str:
    """Return the checksum of the file `name`. Text is read with LF line endings, since Git on Windows changes them."""
    return _format_checksum(zlib.crc32(content if name.endswith(_BINARY_SUFFIXES) else content.replace(b"\r\n", b"\n")))


def compute_file_checksum(path: Path) -> str:
    """Like `compute_checksum`, without holding a binary file in memory."""
    if not path.name.endswith(_BINARY_SUFFIXES):
        return compute_checksum(path.name, path.read_bytes())
    crc = 0
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(_CHUNK_BYTES):
            crc = zlib.crc32(chunk, crc)
    return _format_checksum(crc)


def _format_checksum(crc: int) -> str:
    return f"crc32:{crc:08x}"
