"""From the start and end logits of a question's windows to its best answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mass.example import Ints
from mass.text.offsets import trimmed

_FEWEST_CANDIDATES = 20  # starts, and ends, in each window


@dataclass(frozen=True)
class Answer:
    text: str  # context[start:end]
    probability: float  # among the answers that were kept
    start_logit: float
    end_logit: float
    start: int
    end: int


NO_ANSWER = Answer("", 0.0, 0.0, 0.0, 0, 0)


class ScoredWindow(NamedTuple):
    start: int  # its first token in the context
    logits: NDArray[np.floating]  # [its context tokens, 2]
    may_start: NDArray[np.bool_]  # [its context tokens]: whether this is the token's best window


def best_answers(
    context: str, offsets: NDArray[np.integer], windows: Sequence[ScoredWindow], count: int, longest: int
) -> list[Answer]:
    """Up to `count` distinct texts of at most `longest` tokens, by start logit plus end logit. Never an empty list."""
    pairs = [_pairs(window, max(count, _FEWEST_CANDIDATES), longest) for window in windows]
    tokens, logits = (np.concatenate(parts) for parts in zip(*pairs, strict=True))
    order = np.argsort(-logits.sum(1), kind="stable")
    starts, ends = offsets[tokens[order, 0], 0].tolist(), offsets[tokens[order, 1], 1].tolist()
    found: dict[str, tuple[int, int, int]] = {}
    for row, *span in zip(order.tolist(), starts, ends, strict=True):
        start, end = trimmed(context, *span)
        if start < end:
            found.setdefault(context[start:end], (row, start, end))
        if len(found) == count:
            break
    if not found:
        return [NO_ANSWER]
    kept = logits[[row for row, _, _ in found.values()]]
    weights = np.exp(kept.sum(1) - kept[0].sum())
    rows = zip(found.items(), (weights / weights.sum()).tolist(), kept.tolist(), strict=True)
    return [Answer(text, share, first, last, start, end) for (text, (_, start, end)), share, (first, last) in rows]


def _pairs(window: ScoredWindow, candidates: int, longest: int) -> tuple[Ints, NDArray[np.float64]]:
    """Both [pairs, 2]: a first and a last token in the context, and their logits."""
    logits, allowed = window.logits.astype(np.float64), np.flatnonzero(window.may_start)
    firsts = allowed[np.argsort(-logits[allowed, 0], kind="stable")[:candidates]]
    lasts = np.argsort(-logits[:, 1], kind="stable")[:candidates]
    gaps = lasts - firsts[:, None]
    rows, columns = np.nonzero((gaps >= 0) & (gaps < longest))
    tokens = np.stack((firsts[rows], lasts[columns]), axis=1)
    return tokens + window.start, logits[tokens, (0, 1)]
