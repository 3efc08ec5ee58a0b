"""Accuracy, Matthews correlation, and each class's precision, recall and F1."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from statistics import fmean

import numpy as np

from mass.evaluation.score import Score
from mass.example import Ints


@dataclass(frozen=True)
class ClassScores:
    """From 0 to 100. A ratio with nothing to divide by is 0."""

    precision: float
    recall: float
    f1: float
    count: int  # texts that truly have the label


def class_scores(predicted: Ints, true: Ints, labels: Sequence[str]) -> tuple[dict[str, Score], dict[str, ClassScores]]:
    """Overall, and by label. Classes that neither occur nor are predicted have no row and are not in macro-F1.

    With two classes, `f1` is that of the second, as 1 is of 0 and 1. If it has no row, no error concerns it: 100.
    """
    hits, guesses, counts = (
        np.bincount(ids, minlength=len(labels)) for ids in (true[predicted == true], predicted, true)
    )
    by_label, texts = scores_by_label(labels, hits, guesses, counts), f"texts:{len(true)}"
    overall = {"accuracy": Score("Accuracy", float(100 * hits.sum() / len(true)), texts)}
    if len(labels) == 2:
        overall["f1"] = Score("F1", by_label[labels[1]].f1 if labels[1] in by_label else 100.0, f"class:{labels[1]}")
    overall["macro_f1"] = Score("Macro-F1", compute_macro_f1(by_label), f"classes:{len(by_label)}")
    overall["matthews"] = Score("Matthews", 100 * _matthews(int(hits.sum()), guesses, counts), texts)
    return overall, by_label


def scores_by_label(labels: Sequence[str], hits: Ints, guesses: Ints, counts: Ints) -> dict[str, ClassScores]:
    """From how often each label is rightly predicted, predicted, and true. Leaves out a label that is neither."""
    precision, recall, f1 = (100 * hits / np.maximum(total, 0.5) for total in (guesses, counts, (guesses + counts) / 2))
    rows = zip(labels, *(column.tolist() for column in (precision, recall, f1, counts)), strict=True)
    return {label: ClassScores(*values) for label, *values in compress(rows, guesses + counts)}


def compute_macro_f1(by_label: dict[str, ClassScores]) -> float:
    return fmean(row.f1 for row in by_label.values()) if by_label else 100.0


def _matthews(right: int, guesses: Ints, counts: Ints) -> float:
    """For any number of classes (Gorodkin 2004). If either side has only one, it is 1 without errors and else 0."""
    if right == (total := int(counts.sum())):  # Python's integers cannot overflow
        return 1.0
    spread = (total**2 - int(guesses @ guesses)) * (total**2 - int(counts @ counts))
    return (right * total - int(guesses @ counts)) / math.sqrt(spread) if spread else 0.0


def class_table(scores: dict[str, ClassScores]) -> str:
    width = max(map(len, ["label", *scores]))
    rows = (f"{k:{width}}  {s.precision:9.2f}  {s.recall:6.2f}  {s.f1:6.2f}  {s.count:6,}" for k, s in scores.items())
    return "\n".join([f"{'label':{width}}  precision  recall      F1   texts", *rows])
