"""Lines to token ids, written in fairseq's binary files."""

from array import array
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mass.prepare.source import Block, Source
from mass.prepare.vocabulary import Language
from mass.store.corpus import Corpus, CorpusWriter
from mass.text.codec import Codec
from mass.text.spelling import encode_word
from mass.workers import map_in_order

_MOST_CACHED_WORDS, _LONGEST_CACHED_WORD = 300_000, 32
_MAX_UNKNOWN_EXAMPLES = 20
_MAX_UNSHORTENED_CHARACTERS = 1 << 14


class Encoder(dict[str, bytes]):
    """Encodes lines as `Codec.encode` does, but splits each distinct word only once.

    It maps a word to its packed ids, so that a line of familiar words is encoded without a loop in Python.
    """

    def __init__(self, language: Language, *, special_tokens: bool = False) -> None:
        self.tokenizer, self.vocab, self.special_tokens = language.tokenizer, language.vocab, special_tokens
        self.codec = Codec(self.tokenizer, self.vocab)

    def __missing__(self, word: str) -> bytes:
        ids = array("i", encode_word(self.tokenizer, self.vocab, word)[1]).tobytes()
        if len(word) <= _LONGEST_CACHED_WORD:
            if len(self) >= _MOST_CACHED_WORDS:
                self.clear()  # the frequent words are back at once
            self[word] = ids
        return ids

    def encode(self, lines: Sequence[str]) -> Corpus:
        words, ids_of, eos = self.tokenizer.words.split, self.__getitem__, array("i", [self.vocab.eos]).tobytes()
        rows = [b"".join(map(ids_of, words(line))) + eos for line in lines]
        if self.special_tokens:
            tokens = [self.vocab.tokens[index] for index in self.vocab.control_ids]
            for index, line in enumerate(lines):
                if any(map(line.__contains__, tokens)):
                    rows[index] = array("i", self.codec.encode(line, special_tokens=True)).tobytes() + eos
        return Corpus.packed(np.frombuffer(b"".join(rows), np.intc), np.fromiter(map(len, rows), np.int64) // len(eos))

    def shorten(self, lines: list[str], max_length: int | None) -> list[str]:
        """Remove the ends of very long lines that truncation to `max_length` tokens would drop anyway."""
        if max_length is None or max(map(len, lines)) <= _MAX_UNSHORTENED_CHARACTERS:
            return lines
        return [self.codec.shorten(line, max_length) for line in lines]

    def truncate(self, line: str, max_length: int) -> str:
        """Return `line` if it fits in `max_length` tokens with the end token, and otherwise its opening."""
        if len(self.encode(self.shorten([line], max_length)).ids) <= max_length:
            return line
        ids = self.codec.encode(self.codec.shorten(line, max_length))[: max_length - 1]
        # Decoding keeps the part of a word that fits, but would turn unknown text into the name of its token.
        return self.opening(line, max_length) if self.vocab.unk in ids else self.codec.decode(ids)

    def opening(self, line: str, max_length: int) -> str:
        """The whole words at the start of `line` that fit in `max_length` tokens, with the end token."""
        words, id_bytes = self.tokenizer.words.split(self.codec.shorten(line, max_length)), array("i").itemsize
        lengths = accumulate(len(self[word]) // id_bytes for word in words)
        fitting = sum(1 for _ in takewhile(lambda length: length < max_length, lengths))
        return self.tokenizer.text_of(words[: max(fitting, 1)])


@dataclass
class Written:
    """What one column of a source became."""

    id_counts: NDArray[np.int64]  # [vocabulary]
    sentences: int = 0
    cut: int = 0
    tokenless: int = 0  # lines dropped because the tokenizer removed all of their text
    unknown_line_count: int = 0  # lines with an unknown token
    unknown_examples: list[tuple[int, str]] = field(default_factory=list)  # the first of those: record index and text


class _EncodedColumn(NamedTuple):
    corpus: Corpus
    cut: int
    unknown_line_count: int
    unknown_examples: list[tuple[int, str]]  # by index in the block


def binarize(
    source: Source,
    encoders: Sequence[Encoder],
    prefixes: Sequence[Path],
    *,
    max_length: int | None,
    drop_long: bool,
    drop_tokenless: bool = False,
) -> list[Written]:
    """Write each column to its prefix. A record with a long sentence is dropped from all columns, or else cut."""
    written = [Written(np.zeros(len(encoder.vocab), np.int64)) for encoder in encoders]
    with ExitStack() as stack:
        writers = [
            stack.enter_context(CorpusWriter(prefix, len(encoder.vocab)))
            for prefix, encoder in zip(prefixes, encoders, strict=True)
        ]
        encode = partial(_encode_block, encoders, max_length, drop_long, drop_tokenless)
        blocks = (
            tuple(encoder.shorten(lines, max_length) for encoder, lines in zip(encoders, block, strict=True))
            for block in source.blocks()
        )
        offset = 0
        for columns, record_count, tokenless in stack.enter_context(closing(map_in_order(encode, blocks))):
            for column, writer, total in zip(columns, writers, written, strict=True):
                writer.write(column.corpus)
                total.id_counts += np.bincount(column.corpus.ids, minlength=len(total.id_counts))
                total.sentences += len(column.corpus)
                total.cut += column.cut
                total.tokenless += tokenless
                total.unknown_line_count += column.unknown_line_count
                total.unknown_examples += [(offset + row, line) for row, line in column.unknown_examples]
                del total.unknown_examples[_MAX_UNKNOWN_EXAMPLES:]
            offset += record_count
    return written


def _encode_block(
    encoders: Sequence[Encoder], max_length: int | None, drop_long: bool, drop_tokenless: bool, block: Block
) -> tuple[list[_EncodedColumn], int, int]:
    """Return the columns, the number of records in `block`, and the number of those that were dropped as tokenless."""
    corpora = [encoder.encode(lines) for encoder, lines in zip(encoders, block, strict=True)]
    tokenless = [row for row in np.flatnonzero(corpora[0].sizes == 1) if drop_tokenless and block[0][row].strip()]
    is_kept = np.ones(len(block[0]), bool)
    is_kept[tokenless] = False
    if max_length is not None and drop_long:
        is_kept &= np.logical_and.reduce([corpus.sizes <= max_length for corpus in corpora])
    if not is_kept.all():
        corpora = _only(corpora, is_kept)
    columns = []
    for corpus, encoder, lines in zip(corpora, encoders, block, strict=True):
        cut = int((corpus.sizes > max_length).sum()) if max_length else 0
        stored = _cut(corpus, max_length) if max_length and cut else corpus
        positions = np.flatnonzero(stored.ids == encoder.vocab.unk) if encoder.vocab.has_unk else np.zeros(0, int)
        rows = np.flatnonzero(is_kept)[np.unique(stored.starts_of().searchsorted(positions, "right") - 1)]
        examples = [(row, lines[row][:_MAX_UNSHORTENED_CHARACTERS]) for row in rows[:_MAX_UNKNOWN_EXAMPLES].tolist()]
        columns.append(_EncodedColumn(stored, cut, len(rows), examples))
    return columns, len(is_kept), len(tokenless)


def _only(columns: Sequence[Corpus], kept: NDArray[np.bool_]) -> list[Corpus]:
    return [Corpus.packed(corpus.ids[np.repeat(kept, corpus.sizes)], corpus.sizes[kept]) for corpus in columns]


def _cut(corpus: Corpus, max_length: int) -> Corpus:
    kept = np.arange(len(corpus.ids)) - np.repeat(corpus.starts_of(), corpus.sizes) < max_length - 1
    kept[corpus.starts_of() + corpus.sizes - 1] = True  # the end tokens
    return Corpus.packed(corpus.ids[kept], np.minimum(corpus.sizes, max_length))
