"""Canonically equivalent spellings of a word (Unicode NFC and NFD), and the grapheme clusters that they share."""

import unicodedata
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from mass.text.tokenizer import Tokenizer
from mass.text.words import BertWords
from mass.vocab import Vocab

if TYPE_CHECKING:
    from regex import Pattern


def is_imported(tokenizer: Tokenizer) -> bool:
    """Return whether another library defines this tokenizer's ids, which we must then reproduce exactly."""
    return tokenizer.keeps_spacing or isinstance(tokenizer.words, BertWords)


def encode_word(
    tokenizer: Tokenizer, vocab: Vocab, word: str, split: Callable[[str], list[str]] | None = None
) -> tuple[str, list[int]]:
    """Return the spelling of `word` that the model reads, and its ids. `split` replaces `tokenizer.subwords.split`.

    Our own tokenizers read NFC and NFD input alike: as NFC, or as NFD if that has fewer unknown tokens.
    """

    def encode(spelling: str) -> tuple[str, list[int]]:
        return spelling, vocab.encode((split or tokenizer.subwords.split)(spelling))[:-1]

    if word.isascii() or is_imported(tokenizer):
        return encode(word)
    best = composed, ids = encode(unicodedata.normalize("NFC", word))
    if composed == word and vocab.unk not in ids:
        return best
    decomposed = unicodedata.normalize("NFD", word)
    if vocab.unk in ids and decomposed != composed:
        best = min(best, encode(decomposed), key=lambda candidate: candidate[1].count(vocab.unk))
    if word not in (composed, decomposed):  # such as Bengali U+09DF, which training text commonly has in this form
        best = min(best, encode(word), key=lambda candidate: (candidate[1].count(vocab.unk), len(candidate[1])))
    return best


def align_spans(spans: NDArray[np.int64], source: str, target: str) -> NDArray[np.int64]:
    """Map `[n, 2]` spans of `source` to whole grapheme clusters of the canonically equivalent `target`.

    An empty span stays empty. If the two texts are equal, this only widens the spans.
    """
    source_edges = _find_cluster_edges(source)
    if source == target and len(source_edges) > len(source):
        return spans
    target_edges = source_edges if source == target else _find_cluster_edges(target)
    starts = np.searchsorted(source_edges, spans[:, 0], side="right") - 1
    ends = np.where(spans[:, 0] < spans[:, 1], np.searchsorted(source_edges, spans[:, 1]), starts)
    return target_edges.take(np.stack((starts, ends), axis=1), mode="clip")


def _find_cluster_edges(text: str) -> NDArray[np.int64]:
    return np.cumsum([0, *map(len, _compile_cluster_pattern().findall(text))], dtype=np.int64)


@cache
def _compile_cluster_pattern() -> "Pattern[str]":
    import regex  # ASCII text never needs it

    return regex.compile(r"\s|\X")  # white space never joins the combining marks after it
