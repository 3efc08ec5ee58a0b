"""Removing punctuation that an answer holds only because a token does, as in `1999.` or `(Paris),`."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

from mass.evaluation.spans import Answer

_SEPARATORS = ".,;:!?\N{HORIZONTAL ELLIPSIS}\u3002\u3001\uff0c\uff1b\uff1a\uff01\uff1f"  # with the CJK forms
_BRACKETS = ["()", "[]", "{}", '""', "\u201c\u201d", "\u00ab\u00bb", "\uff08\uff09", "\u300c\u300d", "\u300a\u300b"]
_PUNCTUATION = frozenset(_SEPARATORS + "".join(_BRACKETS))
# `U.S.`, or a short capitalized word whose period does not end the sentence: `Inc. is`, `Jr.,`.
_INITIALISM, _SHORT_TITLE = re.compile(r"(?:^|\W)(?:[^\W\d]{1,2}\.){2,}$"), re.compile(r"(?:^|\W)[A-Z][a-z]{0,3}\.$")
_CONTINUATION = re.compile(r"[,;:]| [a-z(]")


def strip_punctuation(answers: Sequence[Answer], context: str, token_starts: Sequence[int]) -> list[Answer]:
    """Strip each of `answers` within its first and last token, and merge those that become equal.

    `token_starts` holds the offset of each token in `context`. A token that is punctuation alone stays, because the
    model could have left it out.
    """
    merged: dict[str, Answer] = {}
    for answer in answers:
        if answer.text and (answer.text[0] in _PUNCTUATION or answer.text[-1] in _PUNCTUATION):
            start, end = _find_stripped_range(context, answer.start, answer.end, token_starts)
            answer = replace(answer, text=context[start:end], start=start, end=end)
        if (first := merged.get(answer.text)) is not None:
            answer = replace(first, probability=first.probability + answer.probability)
        merged[answer.text] = answer
    return sorted(merged.values(), key=lambda answer: -answer.probability)


def _find_stripped_range(context: str, start: int, end: int, token_starts: Sequence[int]) -> tuple[int, int]:
    """Return a range that keeps at least one character of the first token and of the last."""
    second, after_last = bisect_left(token_starts, start + 1), bisect_left(token_starts, end)
    max_start = (token_starts[second] if second < after_last else end) - 1
    min_end = max(token_starts[after_last - 1], start) + 1
    while end - start > 1:
        text = context[start:end]
        if end > min_end and _has_stray_end(text, context, end):
            end -= 1
        elif start < max_start and any(text[0] == pair[0] and _is_unbalanced(text, pair) for pair in _BRACKETS):
            start += 1
        elif start < max_start and end > min_end and text[0] + text[-1] in _BRACKETS and text[-1] not in text[1:-1]:
            start, end = start + 1, end - 1
        else:
            break
    return start, end


def _has_stray_end(text: str, context: str, end: int) -> bool:
    if text[-1] in _SEPARATORS:
        return not (_INITIALISM.search(text) or (_SHORT_TITLE.search(text) and _CONTINUATION.match(context, end)))
    return any(text[-1] == pair[1] and _is_unbalanced(text, pair) for pair in _BRACKETS)


def _is_unbalanced(text: str, pair: str) -> bool:
    opening, closing = pair[0], pair[1]
    return text.count(opening) % 2 == 1 if opening == closing else text.count(opening) != text.count(closing)
