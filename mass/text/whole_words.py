"""Which tokens of a stored text start a word, for masking whole words."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mass.text.pieces import CONTINUATION, CONTINUED, WORD_START
from mass.text.pipeline import BYTE_SYMBOLS
from mass.text.words import HAN, chinese_words
from mass.vocab import Vocab

Segmenter = Callable[[str], Iterable[str]]  # from a run of Chinese characters to words that add up to it

_BYTE_SPACE = BYTE_SYMBOLS[ord(" ")]
_BYTE_SPACES = tuple(BYTE_SYMBOLS[byte] for byte in b" \t\n\r")
_BYTES = {symbol: byte for byte, symbol in BYTE_SYMBOLS.items()}
_MARKS = {
    "sentencepiece": WORD_START,
    "char": WORD_START,
    "subword-nmt": CONTINUED,
    "wordpiece": CONTINUATION,
    "bert": CONTINUATION,
}
_MARKED = {
    WORD_START: re.compile(WORD_START),
    _BYTE_SPACE: re.compile(_BYTE_SPACE),
    CONTINUATION: re.compile(f"{CONTINUATION}[^#]"),
    CONTINUED: re.compile(f".+{CONTINUED}$"),
}
_FEW_MARKS = 0.02  # the share of tokens; a vocabulary of whole words may have some that look marked
_HAN_RUN = re.compile(f"[{HAN}]+")
_HAN_OR_FRAGMENT = re.compile(f"[{HAN}\udc80-\udcff]")  # a byte-level token may hold part of a character
_REMEMBERED_RUNS = 1 << 15


class WordFinder:
    """rain ##bow 喜 欢 [UNK] 北 京  ->  True False True False True True False

    A word is a piece and the pieces that continue it, and a special token is a word of its own. Chinese is cut by
    `segmenter`; a token that lies across a cut keeps the two words together.
    """

    def __init__(
        self, vocab: Vocab, settings: Mapping[str, Any] | None = None, segmenter: Segmenter = chinese_words
    ) -> None:
        settings = settings or {}
        self.mark = mark = _MARKS.get(settings.get("subwords", "")) or _mark_of(vocab)
        self._segmenter = segmenter
        # Whether a word starts at the token, and whether one starts after it.
        self._opens, self._closes = np.zeros((2, len(vocab)), bool)
        if mark == CONTINUED:
            self._closes[:] = [not token.endswith(mark) for token in vocab.tokens]
        elif mark == CONTINUATION:
            self._opens[:] = [not token.startswith(mark) or token == mark for token in vocab.tokens]
        elif mark == _BYTE_SPACE:
            self._opens[:] = [token.startswith(_BYTE_SPACES) for token in vocab.tokens]
            self._closes[:] = [token.endswith(_BYTE_SPACES[1:]) for token in vocab.tokens]
        else:
            self._opens[:] = [token.startswith(mark) for token in vocab.tokens]
        if mark == WORD_START and settings.get("subwords") == "published":  # it drops the space before an added token
            self._opens[vocab.encode(settings.get("later_tokens", ()))[:-1]] = True
        alone = list(vocab.control_ids - ({vocab.unk} if vocab.has_unk else set()))  # an unknown piece is still text
        self._opens[alone] = self._closes[alone] = True

        # BERT puts spaces around every Chinese character, and so may text that was split into words elsewhere.
        self._shows_spaces = bool(mark) and (mark != CONTINUATION or settings.get("subwords") == "wordpiece")
        self._bare_mark = vocab.word_ids.get(mark) if mark in (WORD_START, _BYTE_SPACE) else None
        is_segmented = settings.get("segment") == "jieba" and segmenter is chinese_words
        self._chinese = {} if is_segmented else _chinese_tokens(vocab, mark)
        self._is_chinese = np.zeros(len(vocab), bool)
        self._is_chinese[list(self._chinese)] = True

    def __call__(self, ids: NDArray[np.integer]) -> NDArray[np.bool_]:
        starts = self._opens.take(ids)
        starts[1:] |= self._closes.take(ids[:-1])
        if (is_chinese := self._is_chinese.take(ids)).any():
            self._cut_chinese(np.asarray(ids).tolist(), is_chinese, starts)
        starts[:1] = True
        return starts

    def _cut_chinese(self, ids: list[int], is_chinese: NDArray[np.bool_], starts: NDArray[np.bool_]) -> None:
        """Changes `starts` within each run of Chinese tokens, and at the token after it."""
        continues = np.zeros(len(ids) + 1, bool)  # whether a token is in the same run as the one before it
        continues[1:-1] = is_chinese[1:] & is_chinese[:-1] & ~(starts[1:] & self._shows_spaces)
        firsts, lasts = (np.flatnonzero(is_chinese & ~edge).tolist() for edge in (continues[:-1], continues[1:]))
        marked = [*starts.tolist(), True]
        for first, last in zip(firsts, lasts, strict=True):
            pieces = [self._chinese[index] for index in ids[first : last + 1]]
            cuts = _cuts(b"".join(pieces), self._segmenter)
            for position, offset in enumerate(accumulate(map(len, pieces), initial=0), start=first):
                marked[position] = cuts.get(offset, marked[position])
            if first and ids[first - 1] == self._bare_mark:  # the word has started already
                marked[first] = bool(starts[first])
        starts[:] = marked[:-1]


@lru_cache(_REMEMBERED_RUNS)
def _cuts(run: bytes, segmenter: Segmenter) -> dict[int, bool]:
    """For each byte offset in Chinese text or at its edge, whether a word starts there."""
    text = run.decode(errors="surrogateescape")
    cuts: dict[int, bool] = {}
    for match in _HAN_RUN.finditer(text):
        start = len(text[: match.start()].encode(errors="surrogateescape"))
        edges = list(accumulate((len(word.encode()) for word in segmenter(match[0])), initial=start))
        if edges[-1] != start + len(match[0].encode()):
            raise ValueError(f"the segmenter's words must add up to its text, and those of {match[0]} do not")
        cuts |= dict.fromkeys(range(start, edges[-1]), False) | dict.fromkeys(edges, True)
    return cuts


def _mark_of(vocab: Vocab) -> str:
    """The mark that most tokens have, or none for a vocabulary of whole words."""
    if vocab.is_bert:
        return CONTINUATION
    counts = {mark: sum(1 for _ in filter(pattern.match, vocab.tokens)) for mark, pattern in _MARKED.items()}
    mark = max(counts, key=counts.__getitem__)
    if counts[mark] > _FEW_MARKS * len(vocab):
        return mark
    is_characters = sum(len(token) == 1 for token in vocab.word_ids) > len(vocab.word_ids) / 2
    return next((mark for mark in (WORD_START, _BYTE_SPACE) if is_characters and mark in vocab.word_ids), "")


def spelling(token: str, mark: str) -> str:
    """The text of a token, without its mark. Bytes that are only a part of a character come as surrogates."""
    text = token.removesuffix(mark) if mark == CONTINUED else token.removeprefix(mark)
    if mark == _BYTE_SPACE and _BYTES.keys() >= set(text):
        return bytes(map(_BYTES.__getitem__, text)).decode(errors="surrogateescape")
    return text


def _chinese_tokens(vocab: Vocab, mark: str) -> dict[int, bytes]:
    """The UTF-8 text, without its mark, of each token that may hold Chinese."""
    texts = {}
    for index, token in enumerate(vocab.tokens):
        if not token.isascii() and index not in vocab.control_ids:
            text = spelling(token, mark)
            if _HAN_OR_FRAGMENT.search(text):
                texts[index] = text.encode(errors="surrogateescape")
    return texts
