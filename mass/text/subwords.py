"""Subword schemes: one word to its pieces, and a sentence's pieces back to text.

No scheme looks across a space, so callers may remember the pieces of each word. Data and model folders depend on
the exact pieces: a change in behaviour needs a new scheme name.
"""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Protocol

from mass.errors import UserError
from mass.text.lines import read_lines
from mass.text.pieces import CONTINUED, WORD_START, join_word_starts
from mass.vocab import SPECIALS

# sentencepiece gives these three a meaning of its own. Unicode's noncharacters, which are reserved for use inside
# a program, stand in for them.
STAND_INS = {WORD_START: "\ufdd0", "▅": "\ufdd1", "\0": "\ufdd2"}
_HIDE, _RESTORE = str.maketrans(STAND_INS), str.maketrans({new: old for old, new in STAND_INS.items()})
_RESERVED = re.compile(f"[{''.join(STAND_INS)}]")
_NO_PIECE = "\ufdd3"

Span = tuple[int, int]  # characters, from the first to just after the last


class Subwords(Protocol):
    def split(self, word: str) -> list[str]: ...

    def split_rest(self, text: str) -> list[str]:
        """The pieces of a word's end, after some other token. Most schemes take it for a word."""
        return self.split(text)

    def join(self, pieces: Sequence[str]) -> str: ...

    def spans(self, word: str) -> list[Span]:
        """Where each piece of `split` lies in the word. A scheme whose pieces do not spell the word has its own way."""
        return list(pairwise(accumulate((len(self.join([piece]).strip()) for piece in self.split(word)), initial=0)))


def hide_reserved(text: str) -> str:
    return text.translate(_HIDE) if _RESERVED.search(text) else text  # searching is several times faster


def any_of(tokens: Sequence[str]) -> str:
    """A pattern for the longest of these tokens. With no tokens, it never matches."""
    return "(?:" + ("|".join(map(re.escape, sorted(tokens, key=len, reverse=True))) or "(?!)") + ")"


class _MarksWordStarts(Subwords):
    def join(self, pieces: Sequence[str]) -> str:
        return join_word_starts("".join(pieces)).translate(_RESTORE)


class SentencePiece(_MarksWordStarts):
    """rainbow -> ▁rain bow. Added tokens are part of the model."""

    def __init__(self, model: Path) -> None:
        from sentencepiece import SentencePieceProcessor

        self._processor = SentencePieceProcessor()
        try:
            self._processor.LoadFromSerializedProto(model.read_bytes())
        except (RuntimeError, ValueError):
            raise UserError(f"{model} is not a sentencepiece model. Copy or prepare its folder again.") from None

    def split(self, word: str) -> list[str]:
        return self._processor.encode(hide_reserved(word), out_type=str)

    def split_rest(self, text: str) -> list[str]:
        """The library always starts a word, so a character that merges with nothing takes that start."""
        _, unknown, *pieces = self.split(_NO_PIECE + text)
        return pieces if unknown == _NO_PIECE else [unknown[1:], *pieces]

    def merges(self) -> list[tuple[str, str]]:
        """The model as merge rules, first to last. It joins any two pieces that make a third, by the third's id."""
        processor = self._processor
        pieces = dict.fromkeys(processor.id_to_piece(i) for i in range(len(processor)) if not processor.is_unknown(i))
        pairs = ((piece[:cut], piece[cut:]) for piece in pieces for cut in range(1, len(piece)))
        return [(left, right) for left, right in pairs if left in pieces and right in pieces]


class Characters(_MarksWordStarts):
    """rain -> ▁ r a i n"""

    def __init__(self, added_tokens: Sequence[str] = ()) -> None:
        self._piece = re.compile(any_of([hide_reserved(token) for token in added_tokens]) + "|.")

    def split(self, word: str) -> list[str]:
        return [WORD_START, *self.split_rest(word)]

    def split_rest(self, text: str) -> list[str]:
        return self._piece.findall(hide_reserved(text))


def read_codes(path: Path) -> list[str]:
    """The lines of a subword-nmt codes file, without blank ones and stray spaces."""
    lines = {number: bare for number, line in enumerate(read_lines(path), start=1) if (bare := line.strip(" \t"))}
    problem = f"{path} is not a subword-nmt codes file, which has two pieces on each line"
    if not lines:
        raise UserError(f"{problem}: it is empty.")
    for number, line in lines.items():
        if line.count(" ") != 1:
            raise UserError(f"{problem}: line {number} is {line[:40]!r}.")
    return list(lines.values())


class SubwordNmt(Subwords):
    """rainbow -> rain@@ bow"""

    def __init__(self, codes: Path, added_tokens: Sequence[str] = ()) -> None:
        from subword_nmt.apply_bpe import BPE

        lines = read_codes(codes)
        if lines[0].startswith("#version") and len(lines) == 1:
            lines.append("\t \t")  # subword-nmt exits when there is no merge; this one matches no word
        # One pattern for all added tokens, or a short one would split a longer one that contains it.
        self._bpe = BPE(io.StringIO("\n".join(lines)), glossaries=[any_of(added_tokens)] if added_tokens else None)

    def split(self, word: str) -> list[str]:
        *pieces, last = self._bpe.segment_tokens([word])
        self._bpe.cache.clear()  # it would grow without bound
        if last in SPECIALS or last.endswith(CONTINUED):  # spelled out, it cannot be mistaken for either
            return [*pieces, *(character + CONTINUED for character in last[:-1]), last[-1]]
        return [*pieces, last]

    def join(self, pieces: Sequence[str]) -> str:
        return "".join(piece.removesuffix(CONTINUED) if piece.endswith(CONTINUED) else f"{piece} " for piece in pieces)


class WholeWords(Subwords):
    r"""Each word is a token. One that spells a special token gets a backslash: <mask> -> \<mask>"""

    def split(self, word: str) -> list[str]:
        return ["\\" + word if word.lstrip("\\") in SPECIALS else word]

    def join(self, pieces: Sequence[str]) -> str:
        return " ".join(piece.removeprefix("\\") if piece.lstrip("\\") in SPECIALS else piece for piece in pieces)


class WithLaterTokens(Subwords):
    """A scheme, and tokens that its vocabulary gained afterwards. A word without one is split as it always was.

    Such a token has one spelling. So it stays inside its word if word starts are marked (x<b>y -> ▁x <b> y), and is
    a word of its own otherwise (x<b>y -> x <b> y).
    """

    def __init__(self, scheme: Subwords, tokens: Sequence[str], added_tokens: Sequence[str] = ()) -> None:
        self._scheme, self._tokens = scheme, set(tokens)
        self._candidates = re.compile(any_of([*tokens, *added_tokens]))  # none is cut out of a longer added token
        self._marks_starts = isinstance(scheme, _MarksWordStarts)

    def split(self, word: str) -> list[str]:
        pieces = self._split(word, self._scheme.split)
        return [WORD_START, *pieces] if self._marks_starts and pieces and pieces[0] in self._tokens else pieces

    def split_rest(self, text: str) -> list[str]:
        return self._split(text, self._scheme.split_rest)

    def join(self, pieces: Sequence[str]) -> str:
        return self._scheme.join(pieces)

    def spans(self, word: str) -> list[Span]:
        if self._marks_starts:
            return super().spans(word)
        return [
            (offset + start, offset + end)
            for offset, part in self._parts(word)
            for start, end in ([(0, len(part))] if part in self._tokens else self._scheme.spans(part))
        ]

    def _split(self, text: str, split: Callable[[str], list[str]]) -> list[str]:
        split_later = self._scheme.split_rest if self._marks_starts else self._scheme.split
        pieces = []
        for offset, part in self._parts(text):
            pieces += [part] if part in self._tokens else (split_later if offset else split)(part)
        return pieces

    def _parts(self, text: str) -> Iterator[tuple[int, str]]:
        """The later tokens and the text between them, each with its offset."""
        edges = (edge for match in self._candidates.finditer(text) if match[0] in self._tokens for edge in match.span())
        return ((start, text[start:end]) for start, end in pairwise((0, *edges, len(text))) if start < end)
