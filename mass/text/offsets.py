"""Token ids together with the characters of the text that each stands for."""

import unicodedata
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mass.text.spelling import align_spans, encode_word, is_imported
from mass.text.subwords import Span
from mass.text.tokenizer import Tokenizer
from mass.text.words import CONTROL_SPACE, BertWords, JiebaWords
from mass.vocab import Vocab

_REMEMBERED_WORDS, _LONGEST_REMEMBERED_WORD = 1 << 16, 64


class Located(NamedTuple):
    ids: NDArray[np.int64]  # [tokens], without a start or end token
    offsets: NDArray[np.int64]  # [tokens, 2]: a token stands for text[start:end]


class Locator:
    """Tokenizes questions and contexts for answer spans.

    "Zoë's  café"  ->  zoe ' s cafe,  0:3 3:4 4:5 7:11

    White space at a token's edges is left out, so a token of nothing else has an empty stretch. Tokens that each
    hold part of a grapheme cluster (a character with its combining marks) all stand for the whole cluster.
    """

    def __init__(self, tokenizer: Tokenizer, vocab: Vocab) -> None:
        self.tokenizer, self.vocab = tokenizer, vocab
        self._remembered = lru_cache(_REMEMBERED_WORDS)(self._locate_word)

    def __call__(self, text: str) -> Located:
        """Like `locate_as_written`, but an imported tokenizer also reads NFC, since its NFD words are often unknown."""
        if not is_imported(self.tokenizer) or (composed := unicodedata.normalize("NFC", text)) == text:
            return self.locate_as_written(text)
        ids, offsets = self.locate_as_written(composed)
        return Located(ids, align_spans(offsets, composed, text))

    def locate_as_written(self, text: str) -> Located:
        """Give the ids of `Codec.encode(text)`."""
        words = self.tokenizer.words
        if isinstance(words, BertWords) and CONTROL_SPACE.search(text):  # deleted even inside a word
            kept = np.delete(np.arange(len(text)), [match.start() for match in CONTROL_SPACE.finditer(text)])
            ids, offsets = self.locate_as_written(CONTROL_SPACE.sub("", text))
            return Located(ids, kept[offsets - (0, 1)] + (0, 1))
        spelled = words.with_kept_spaces(text) if isinstance(words, JiebaWords) else text
        starts, located, done = [], [], 0
        for word in words.split(text):
            start = spelled.index(word, done)
            done = start + len(word)
            rows = self._remembered(word) if len(word) <= _LONGEST_REMEMBERED_WORD else self._locate_word(word)
            starts.append(start)
            located.append(rows if text.startswith(word, start) else rows * (1, 0, 0))  # a kept space is no text
        tokens = np.concatenate([np.zeros((0, 3), np.int64), *located])
        shifts = np.repeat(np.array(starts, np.int64), [len(rows) for rows in located])
        offsets = tokens[:, 1:] + shifts[:, None]
        return Located(tokens[:, 0], offsets if text.isascii() else align_spans(offsets, text, text))

    def _locate_word(self, word: str) -> NDArray[np.int64]:
        """[pieces, 3]: id, start and end."""
        spelling, ids = encode_word(self.tokenizer, self.vocab, word)
        spans = (trimmed(spelling, *span) for span in self.tokenizer.subwords.spans(spelling))
        rows = np.array([(index, *span) for index, span in zip(ids, spans, strict=True)], np.int64).reshape(-1, 3)
        if spelling != word:
            rows[:, 1:] = align_spans(rows[:, 1:], spelling, word)
        return rows


def trimmed(text: str, start: int, end: int) -> Span:
    """Without white space at either edge."""
    stretch = text[start:end].lstrip()
    return end - len(stretch), end - len(stretch) + len(stretch.rstrip())
