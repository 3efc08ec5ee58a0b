"""The marks with which subword schemes show where words begin and end."""

import re
from collections.abc import Callable, Sequence

from mass.vocab import Vocab

WORD_START = "▁"  # sentencepiece: ▁rain bow
CONTINUED = "@@"  # subword-nmt: rain@@ bow
CONTINUATION = "##"  # WordPiece: rain ##bow

_CONTINUED = re.compile(r"(?<=\S)@@(?: |$)")
_CONTINUATION = re.compile(r" ##(?=[^\s#])")
_HASHES_AS_TEXT = re.compile(r"[^\s#]##|(?<!#)##(?: |$)")  # no WordPiece looks like Gigaword's numbers: #.## or ##


def join_word_starts(line: str) -> str:
    return line.replace(" ", "").replace(WORD_START, " ").strip()


def join_continued(line: str) -> str:
    return _CONTINUED.sub("", line)


def join_continuations(line: str) -> str:
    return _CONTINUATION.sub("", line)


# For each mark: what shows that a line uses it, and how to turn that line's pieces into words.
MARKS: dict[str, tuple[re.Pattern[str], Callable[[str], str]]] = {
    CONTINUED: (_CONTINUED, join_continued),
    CONTINUATION: (_CONTINUATION, join_continuations),
    WORD_START: (re.compile(f"(?:^| ){WORD_START}"), join_word_starts),
}


def holds_pieces(vocab: Vocab) -> bool:
    """A vocabulary of whole words may have a few tokens that look marked."""
    tokens = vocab.tokens[vocab.first_word :]
    return any(sum(mark in token for token in tokens) > len(tokens) / 20 for mark in MARKS)


def join_pieces(line: str) -> str:
    """For text whose subword scheme is not known: join by the first mark that the line uses."""
    return next((join(line) for pattern, join in MARKS.values() if pattern.search(line)), line)


def join_all_pieces(lines: Sequence[str]) -> Sequence[str]:
    """For a corpus that may hold pieces or words: join by the first mark that it uses."""
    for mark, (pattern, join) in MARKS.items():
        if any(map(pattern.search, lines)) and not (mark == CONTINUATION and any(map(_HASHES_AS_TEXT.search, lines))):
            return list(map(join, lines))
    return lines
