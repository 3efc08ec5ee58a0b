"""`mass wordpiece`: line-aligned files to pieces, for fairseq-preprocess."""

import gzip
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

from mass.errors import UserError
from mass.prepare.binarize import Encoder
from mass.prepare.source import Block
from mass.prepare.vocabulary import Language
from mass.store.atomic import replacing
from mass.text.lines import decode_lines, is_gzipped, read_lines, require_same_length
from mass.workers import map_in_order

logger = logging.getLogger(__name__)

STANDARD_STREAM = Path("-")
_BLOCK_LINES = 1000


def check_files(inputs: Sequence[Path], outputs: Sequence[Path]) -> None:
    if len(inputs) != len(outputs):
        raise UserError(f"--inputs names {len(inputs)} files but --outputs names {len(outputs)}. Give one for each.")
    if inputs.count(STANDARD_STREAM) > 1:
        raise UserError("--inputs names standard input twice.")
    if STANDARD_STREAM in inputs and (sys.stdin is None or sys.stdin.isatty()):
        raise UserError("The text comes from standard input. Add `< FILE` to the command, or give --inputs.")
    taken = {path.resolve() for path in inputs if path != STANDARD_STREAM}
    for path in outputs:
        if path.resolve() in taken:
            raise UserError(f"--outputs {path} is also an input or another output. Name a new file.")
        taken.add(path.resolve())


def encode_files(
    language: Language,
    inputs: Sequence[Path],
    outputs: Sequence[Path],
    *,
    keep_empty: bool = False,
    max_length: int | None = None,
    workers: int | None = None,
    encoding: str | None = None,
) -> None:
    """A line that is empty in any input is dropped from all outputs. Files appear only when all are complete."""
    kept = dropped = 0
    with ExitStack() as stack:
        streams = [stack.enter_context(_output(path)) for path in outputs]
        encode = partial(_encode_block, Encoder(language), keep_empty, max_length)
        blocks = _blocks(inputs, encoding)
        for texts, written, read in stack.enter_context(closing(map_in_order(encode, blocks, workers))):
            for stream, text in zip(streams, texts, strict=True):
                stream.write(text)
            kept, dropped = kept + written, dropped + read - written
    logger.info(f"Encoded {kept:,} lines" + (f"; dropped {dropped:,} as empty (see --keep-empty)" if dropped else ""))


def _blocks(paths: Sequence[Path], encoding: str | None) -> Iterator[Block]:
    names = ["Standard input" if path == STANDARD_STREAM else str(path) for path in paths]
    readers = [
        decode_lines(sys.stdin.buffer, name, encoding) if path == STANDARD_STREAM else read_lines(path, encoding)
        for path, name in zip(paths, names, strict=True)
    ]
    before = 0
    while any(block := tuple(list(islice(reader, _BLOCK_LINES)) for reader in readers)):
        if len(set(map(len, block))) > 1:
            counts = [before + len(lines) + sum(1 for _ in rest) for lines, rest in zip(block, readers, strict=True)]
            require_same_length(list(zip(names, counts, strict=True)))
        before += len(block[0])
        yield block


def _encode_block(
    encoder: Encoder, keep_empty: bool, max_length: int | None, block: Block
) -> tuple[list[bytes], int, int]:
    """Each output's text, and how many lines were written and read."""
    token_of, columns = encoder.vocab.tokens.__getitem__, []
    for corpus in map(encoder.encode, block):
        sentences = (corpus[index][:-1][: max_length and max_length - 1] for index in range(len(corpus)))
        columns.append([" ".join(map(token_of, ids.tolist())) for ids in sentences])
    records = [record for record in zip(*columns, strict=True) if keep_empty or all(record)]
    texts = ["".join(f"{record[place]}\n" for record in records).encode() for place in range(len(block))]
    return texts, len(records), len(block[0])


@contextmanager
def _output(path: Path) -> Iterator[IO[bytes] | gzip.GzipFile]:
    if path == STANDARD_STREAM:
        yield sys.stdout.buffer
    elif path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        with path.open("wb") as stream:
            yield stream
    else:
        place = path.resolve()
        place.parent.mkdir(parents=True, exist_ok=True)
        with (
            replacing(place) as new,
            new.open("wb") as file,
            gzip.GzipFile(path, "wb", fileobj=file) if is_gzipped(path) else nullcontext(file) as output,
        ):
            yield output
