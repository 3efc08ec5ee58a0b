"""sentencepiece's encoder at its best, as a command that imports nothing else: MODEL, then pairs of INPUT OUTPUT."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from sentencepiece import SentencePieceProcessor

_BATCH_BYTES = 1 << 19


def encode_file(processor: SentencePieceProcessor, source: str, target: str) -> None:
    with Path(source).open("rb") as text, Path(target).open("wb") as pieces:
        while lines := text.read(_BATCH_BYTES) + text.readline():
            encoded = processor.encode(lines.splitlines(), return_type=bytes, num_threads=len(os.sched_getaffinity(0)))
            pieces.write(b"\n".join(map(b" ".join, encoded)) + b"\n")


if __name__ == "__main__":
    model, *paths = sys.argv[1:]
    # The library releases the interpreter's lock, so one file is encoded while Python joins the pieces of another.
    with ThreadPoolExecutor() as pool:
        list(pool.map(partial(encode_file, SentencePieceProcessor(model_file=model)), paths[::2], paths[1::2]))
