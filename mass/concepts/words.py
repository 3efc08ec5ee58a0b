"""Stored tokens and the names of concepts, spelled alike: in lower case, with punctuation split off."""

import unicodedata
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from mass.example import Ints
from mass.objectives.runs import positions_of
from mass.objectives.select import text_ids
from mass.text.whole_words import WordFinder, spelling
from mass.vocab import Vocab

_PUNCTUATION = regex.compile(r"[\p{P}\p{S}]")
_ACCENT = regex.compile("[\u0300-\u036f]")
_NONSPACING = regex.compile(r"\p{Mn}")
_BYTE_TOKEN = regex.compile("<0x([0-9A-F]{2})>")
_NO_TEXT = b"\xff"  # for special and unknown tokens: UTF-8 never holds it, so no concept can match across one


class Words(NamedTuple):
    text: bytes  # with a space before each word, and one at the end
    offsets: Ints  # [words] where that space is
    bounds: Ints  # [words + 1] the first token of each
    is_text: NDArray[np.bool_]  # [words] false for a special token


class Speller:
    """Ice ##cream ' s  ->  " icecream ' s ". A token is never cut, so `dog.` as one token is one word."""

    def __init__(self, vocab: Vocab, settings: Mapping[str, Any] | None) -> None:
        self._finder, self._is_text = WordFinder(vocab, settings), text_ids(vocab)
        texts = [_byte_or_text(spelling(token, self._finder.mark)) for token in vocab.tokens]
        # Uncased BERT removes accents, and then the concepts must lose theirs.
        self._has_accents = bool(_ACCENT.search(unicodedata.normalize("NFD", "".join(texts))))
        self._opens = np.array([bool(_PUNCTUATION.match(text.strip()[:1])) for text in texts])
        self._closes = np.array([bool(_PUNCTUATION.match(text.strip()[-1:])) for text in texts])
        pieces = [b" " + (_NO_TEXT if i in vocab.control_ids else self.spell(text)) for i, text in enumerate(texts)]
        self._bytes = np.frombuffer(b"".join(pieces), np.uint8)
        self._sizes = np.array([len(piece) for piece in pieces])
        self._starts = self._sizes.cumsum() - self._sizes

    def spell(self, text: str) -> bytes:
        text = text.lower()
        if not text.isascii():
            text = unicodedata.normalize("NFC" if self._has_accents else "NFD", text).replace("ς", "σ")
            text = text if self._has_accents else _NONSPACING.sub("", text)
        if not text.replace(" ", "").isalnum():
            text = _PUNCTUATION.sub(r" \g<0> ", text)
        return " ".join(text.split()).encode(errors="surrogateescape")

    def words(self, ids: Ints) -> Words:
        starts, sizes = self._finder(ids), self._sizes[ids]
        follows_text = sizes[:-1] > 1  # a lone word mark belongs to what comes after it
        starts[1:] |= (self._opens[ids[1:]] & follows_text) | self._closes[ids[:-1]]
        sizes -= ~starts
        text = self._bytes[positions_of(self._starts[ids] + ~starts, sizes)].tobytes() + b" "
        firsts = np.flatnonzero(starts)
        return Words(text, (sizes.cumsum() - sizes)[firsts], np.append(firsts, len(ids)), self._is_text[ids[firsts]])


def _byte_or_text(text: str) -> str:
    match = _BYTE_TOKEN.fullmatch(text)
    return bytes.fromhex(match[1]).decode(errors="surrogateescape") if match else text
