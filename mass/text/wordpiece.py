"""The two subword schemes that mark a word's later pieces with ##: BERT's, and one that loses nothing."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mass.text.lines import read_lines
from mass.text.pieces import CONTINUATION
from mass.text.pipeline import added_token
from mass.text.subwords import Span, Subwords, any_of
from mass.text.words import SPACE_BESIDE_CHINESE
from mass.vocab import BERT_SPECIALS, Vocab

# BERT puts spaces around all punctuation. These are the ones that English hardly ever has.
_ADDED_SPACES = [
    (re.compile(r"(?<=\d) ([.:]|,(?= \d{3}\b)) (?=\d)"), r"\1"),
    (re.compile(r"(?<=\w) (['’]) (?=(?:s|t|d|m|ll|re|ve)\b)"), r"\1"),
    (re.compile(r"(?<=\w) - (?=\w)"), "-"),
    (re.compile(r" (?=[.,!?;:%)\]”](?: |$))|(?<=[(\[“$£€]) "), ""),
    (SPACE_BESIDE_CHINESE, ""),
]


def _join(pieces: Sequence[str]) -> str:
    spaced = (piece.removeprefix(CONTINUATION) if piece.startswith(CONTINUATION) else f" {piece}" for piece in pieces)
    return "".join(spaced).strip()


class WordPiece(Subwords):
    """rainbow, -> rain ##bow ##,

    Punctuation continues its word and an unknown character is a piece of its own, so the text can be restored.
    """

    def __init__(self, model: Path, added_tokens: Sequence[str] = ()) -> None:
        pieces = set(read_lines(model))
        self._first = {piece for piece in pieces if not piece.startswith(CONTINUATION)}
        self._later = {piece.removeprefix(CONTINUATION) for piece in pieces - self._first}
        self._longest = max([1, *map(len, pieces)])
        self._added = re.compile(f"({any_of(added_tokens)})")

    def split(self, word: str) -> list[str]:
        return self._split(word, starts_word=True)

    def split_rest(self, text: str) -> list[str]:
        return self._split(text, starts_word=False)

    def _split(self, text: str, starts_word: bool) -> list[str]:
        pieces: list[str] = []
        for part in self._added.split(text):
            start = 0
            while rest := part[start : start + self._longest]:
                known = self._first if starts_word else self._later
                size = next((n for n in range(len(rest), 1, -1) if rest[:n] in known), 1)
                pieces.append(rest[:size] if starts_word else CONTINUATION + rest[:size])
                start, starts_word = start + size, False
        return pieces

    def join(self, pieces: Sequence[str]) -> str:
        return _join(pieces)


def wordpiece_model(tokens: Sequence[str], unk: str, longest_word: int) -> dict[str, Any]:
    """The `model` of a tokenizer.json."""
    ids = {token: index for index, token in enumerate(tokens)}
    options = {"unk_token": unk, "continuing_subword_prefix": CONTINUATION, "max_input_chars_per_word": longest_word}
    return {"type": "WordPiece", **options, "vocab": ids}


def bert_description(tokens: Sequence[str], lowercase: bool) -> dict[str, Any]:
    """BERT's tokenizer as the content of a tokenizer.json."""
    model = wordpiece_model(tokens, "[UNK]", longest_word=100)
    ids = model["vocab"]
    options = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": None, "lowercase": lowercase}
    return {
        "version": "1.0",
        "added_tokens": [added_token(ids[token], token, special=True) for token in BERT_SPECIALS if token in ids],
        "normalizer": {"type": "BertNormalizer", **options},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "decoder": {"type": "WordPiece", "prefix": CONTINUATION, "cleanup": True},
        "model": model,
    }


class BertWordPiece(Subwords):
    """Rainbow, -> rain ##bow ,"""

    def __init__(self, vocab: Vocab, lowercase: bool) -> None:
        from tokenizers import Tokenizer

        # No token is declared special, so text that spells [SEP] is split like any other.
        self._tokenizer = Tokenizer.from_str(
            json.dumps(bert_description(vocab.tokens, lowercase) | {"added_tokens": []})
        )

    def split(self, word: str) -> list[str]:
        return self._tokenizer.encode(word).tokens

    def spans(self, word: str) -> list[Span]:
        return self._tokenizer.encode(word).offsets

    @staticmethod
    def join(pieces: Sequence[str]) -> str:
        """it ' s rain ##y . -> it's rainy."""
        text = _join(pieces)
        for pattern, replacement in _ADDED_SPACES:
            text = pattern.sub(replacement, text)
        return text
