"""A binarized corpus in fairseq's `.bin` and `.idx` files, read and written without importing fairseq."""

import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from types import TracebackType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mass.errors import UserError
from mass.store.compact import blocks

_MMAP_MAGIC = b"MMIDIDX\x00\x00"
_MMAP_HEADER = struct.Struct("<9sQBQ")  # magic, version, dtype code, sentences
_CACHED_MAGIC = b"TNTIDX\x00\x00"  # `--dataset-impl cached` and `lazy`, and all of fairseq 0.7
_CACHED_HEADER = struct.Struct("<8s5Q")  # magic, version, dtype code, item size, sentences, sizes
_DTYPES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2", 9: "<u4"}


def bin_path(prefix: Path) -> Path:
    return prefix.with_name(prefix.name + ".bin")


def idx_path(prefix: Path) -> Path:
    return prefix.with_name(prefix.name + ".idx")


@dataclass(frozen=True, eq=False)
class Corpus:
    """Sentences of token ids, laid end to end."""

    ids: NDArray[np.integer]  # [all tokens]
    addresses: NDArray[np.integer]  # [sentences] where each starts
    sizes: NDArray[np.integer]  # [sentences]
    id_offset: int = 0  # the older format stores each id plus one
    prefix: Path | None = None
    token_width: int = 1  # in the unit of `addresses`. An index counts bytes, and is mapped as it is.

    @classmethod
    def packed(cls, ids: NDArray[np.integer], sizes: NDArray[np.integer]) -> "Corpus":
        return cls(ids, np.cumsum(sizes, dtype=np.int64) - sizes, sizes)

    @classmethod
    def of(cls, sentences: Iterable[Sequence[int]]) -> "Corpus":
        sentences = list(sentences)
        sizes = np.array([len(sentence) for sentence in sentences], dtype=np.int64)
        return cls.packed(np.fromiter(chain.from_iterable(sentences), dtype=np.int64), sizes)

    @classmethod
    def joined(cls, corpora: Sequence["Corpus"]) -> "Corpus":
        """One after the other. Several are copied into memory."""
        if len(corpora) == 1:
            return corpora[0]
        sizes = np.concatenate([corpus.sizes for corpus in corpora])
        return cls.packed(np.concatenate([corpus.ids - corpus.id_offset for corpus in corpora]), sizes)

    @classmethod
    def open(cls, prefix: Path) -> "Corpus":
        """Map `prefix.bin` and `prefix.idx` into memory, in either of fairseq's formats."""
        try:
            index = _map(idx_path(prefix), "u1")
            if index[: len(_MMAP_MAGIC)].tobytes() == _MMAP_MAGIC:
                _, _, code, count = _MMAP_HEADER.unpack_from(index.data)
                sizes = np.frombuffer(index, "<i4", count, _MMAP_HEADER.size)
                addresses = np.frombuffer(index, "<i8", count, _MMAP_HEADER.size + sizes.nbytes)
                id_offset, token_width = 0, np.dtype(_DTYPES[code]).itemsize
            elif index[: len(_CACHED_MAGIC)].tobytes() == _CACHED_MAGIC:
                _, _, code, _, count, _ = _CACHED_HEADER.unpack_from(index.data)
                bounds = np.frombuffer(index, "<i8", count + 1, _CACHED_HEADER.size + 8 * (count + 1))
                addresses, sizes, id_offset, token_width = bounds[:-1], np.diff(bounds), 1, 1
            else:
                raise ValueError("it is not in fairseq's mmap, cached or lazy format")
            ids = _map(bin_path(prefix), _DTYPES[code])
            if len(ids) != sizes.sum():
                raise ValueError(f"its index lists {sizes.sum():,} tokens but the .bin file holds {len(ids):,}")
        except (OSError, ValueError, KeyError, struct.error) as error:
            raise UserError(f"Cannot read {idx_path(prefix)}: {error}. Binarize the text again.") from None
        return cls(ids, addresses, sizes, id_offset, prefix, token_width)

    def __len__(self) -> int:
        return len(self.sizes)

    def start_of(self, index: int) -> int:
        """In `ids`."""
        return self.addresses.item(index) // self.token_width

    def starts_of(self, indices: slice | NDArray[np.integer] = slice(None)) -> NDArray[np.int64]:
        """Of several sentences, or of all."""
        return self.addresses[indices].astype(np.int64, copy=False) // self.token_width

    def __getitem__(self, index: int) -> NDArray[np.int64]:
        start = self.start_of(index)
        sentence = self.ids[start : start + self.sizes.item(index)].astype(np.int64)
        return sentence - self.id_offset if self.id_offset else sentence

    def __reduce__(self) -> tuple[Any, ...]:
        # A spawned loader process maps the files again instead of receiving a copy of them.
        if self.prefix is not None:
            return Corpus.open, (self.prefix,)
        return Corpus, (self.ids, self.addresses, self.sizes)

    def documents(self) -> NDArray[np.int64]:
        """`[documents, 2]`: the first line of each run of text between blank lines, and the line after its last."""
        return np.flatnonzero(np.diff(self.sizes > 1, prepend=False, append=False)).reshape(-1, 2)

    def highest_id(self) -> int:
        return int(self.ids.max(initial=self.id_offset)) - self.id_offset

    def id_counts(self) -> NDArray[np.int64]:
        """How often each id occurs, up to the highest one present."""
        counts = np.zeros(self.highest_id() + self.id_offset + 1, dtype=np.int64)
        for block in blocks(len(self.ids)):  # bincount widens its input to 64 bits
            counts += np.bincount(self.ids[block], minlength=len(counts))
        return counts[self.id_offset :]

    def counts_of(self, *ids: int) -> list[int]:
        """For a few ids, comparing is several times as fast as `id_counts`."""
        counts = [0] * len(ids)
        for block in blocks(len(self.ids)):
            for place, wanted in enumerate(ids):
                counts[place] += int(np.count_nonzero(self.ids[block] == wanted + self.id_offset))
        return counts


def _map(path: Path, dtype: str) -> NDArray[np.integer]:
    # A plain array view: slicing a np.memmap object is several times slower.
    return np.asarray(np.memmap(path, dtype, mode="r")) if path.stat().st_size else np.zeros(0, dtype)


class CorpusWriter:
    """Streams sentences into fairseq's mmap format. The index is written last, and only on success."""

    def __init__(self, prefix: Path, vocab_size: int) -> None:
        self._prefix = prefix
        self._code = 8 if vocab_size < 65500 else 9  # the same choice as fairseq's
        self._sizes: list[NDArray[np.int32]] = []
        prefix.parent.mkdir(exist_ok=True)
        self._file = bin_path(prefix).open("wb")

    def write(self, block: Corpus) -> None:
        self._file.write(block.ids.astype(_DTYPES[self._code]).tobytes())
        self._sizes.append(block.sizes.astype("<i4"))

    def __enter__(self) -> "CorpusWriter":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self._file.close()
        if error is None:
            with idx_path(self._prefix).open("wb") as index:
                index.write(_MMAP_HEADER.pack(_MMAP_MAGIC, 1, self._code, sum(map(len, self._sizes))))
                index.writelines(sizes.data for sizes in self._sizes)
                before, token_width = 0, np.dtype(_DTYPES[self._code]).itemsize
                for sizes in self._sizes:
                    index.write(((before + sizes.cumsum(dtype=np.int64) - sizes) * token_width).astype("<i8").data)
                    before += int(sizes.sum())
