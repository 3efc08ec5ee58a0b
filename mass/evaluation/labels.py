"""Texts with any number of labels: which labels the logits choose, and micro and macro F1."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mass.evaluation.classes import ClassScores, compute_macro_f1, scores_by_label
from mass.evaluation.score import Score


def chosen_labels(logits: ArrayLike, may_be_empty: bool) -> NDArray[np.bool_]:
    """`[..., labels]`: those with a probability of 0.5 or more, and the top one unless a text may have none."""
    logits = np.asarray(logits)
    chosen = logits >= 0
    if not may_be_empty:
        np.put_along_axis(chosen, logits.argmax(-1, keepdims=True), True, axis=-1)
    return chosen


def label_scores(
    predicted: ArrayLike, true: ArrayLike, labels: Sequence[str]
) -> tuple[dict[str, Score], dict[str, ClassScores]]:
    """Overall, and by label, from `[texts, labels]` flags. A label that is never true or predicted is left out."""
    predicted, true = np.asarray(predicted, bool), np.asarray(true, bool)
    hits, guesses, counts = (flags.sum(0) for flags in (predicted & true, predicted, true))
    by_label = scores_by_label(labels, hits, guesses, counts)
    micro = float(200 * hits.sum() / (guesses.sum() + counts.sum())) if by_label else 100.0
    macro = compute_macro_f1(by_label)
    signature = f"texts:{len(true)}|labels:{len(by_label)}"
    overall = {
        "micro_f1": Score("Micro-F1", micro, signature),
        "macro_f1": Score("Macro-F1", macro, signature),
        "mean_f1": Score("Mean F1", (micro + macro) / 2, signature),
    }
    return overall, by_label
