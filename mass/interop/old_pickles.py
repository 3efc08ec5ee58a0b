"""Files that torch saved before version 1.6, as the released MASS weights are. torch loads them only unsafely.

A file is five pickles (a magic number, a version, the system, the contents, the keys of their storages) and then each
storage: its length and its numbers. The pickles go through torch's safe unpickler, and the storages are filled here.
"""

from pathlib import Path
from typing import Any

import torch
from torch._weights_only_unpickler import Unpickler


class _Reader(Unpickler):
    def __init__(self, file: Any, room: int) -> None:
        super().__init__(file, encoding="utf-8")
        self.room = room  # bytes, so that a damaged file cannot ask for more memory than its own size
        self.buffers: dict[str, tuple[bytearray, torch.dtype]] = {}

    def persistent_load(self, pid: Any) -> torch.storage.TypedStorage:
        _, kind, key, _, count, view = pid
        if key not in self.buffers:
            size = count * kind.dtype.itemsize
            self.room -= size
            if self.room < 0:
                raise ValueError("its storages are larger than the file")
            self.buffers[key] = bytearray(size), kind.dtype
        buffer, dtype = self.buffers[key]
        if view is not None or dtype != kind.dtype:
            raise ValueError("a storage is used in two ways")
        # A borrowed buffer cannot be resized, so no tensor can reach past its end.
        storage = (torch.frombuffer(buffer, dtype=torch.uint8) if buffer else torch.empty(0)).untyped_storage()
        return torch.storage.TypedStorage(wrap_storage=storage, dtype=dtype, _internal=True)


def load_old_pickle(path: Path) -> Any:
    with path.open("rb") as file:
        magic, _, system = (Unpickler(file, encoding="utf-8").load() for _ in range(3))
        if magic != torch.serialization.MAGIC_NUMBER or not system["little_endian"]:
            raise ValueError("torch did not write it")
        reader = _Reader(file, path.stat().st_size)
        contents = reader.load()
        for key in Unpickler(file, encoding="utf-8").load():
            buffer, dtype = reader.buffers.pop(key)
            count = int.from_bytes(file.read(8), "little")
            if count * dtype.itemsize != len(buffer) or file.readinto(buffer) != len(buffer):
                raise ValueError("a storage is cut short")
        if reader.buffers:
            raise ValueError("a storage is missing")
    return contents
