"""GLEU for grammar correction (Napoles et al. 2016, "GLEU without tuning"), as the JFLEG benchmark computes it."""

from collections import Counter
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from mass.evaluation.score import Score, ready_to_score
from mass.evaluation.words import split_words
from mass.text.lines import require_same_length

_ORDERS = (1, 2, 3, 4)
_DRAWS, _SEED_STEP = 500, 101


def gleu(hypotheses: Sequence[str], references: Sequence[Sequence[str]], sources: Sequence[str]) -> Score:
    """The mean over seeded draws of one reference per sentence."""
    hypotheses, references = ready_to_score(hypotheses, references)
    require_same_length([("The hypothesis", len(hypotheses)), ("the source", len(sources))])
    counts = np.array([_counts(*record) for record in zip(hypotheses, sources, *references, strict=True)])
    sentences = np.arange(len(counts))  # counts is [sentences, references, 10]
    draws = [_draw(_SEED_STEP * number, len(references), len(counts)) for number in range(_DRAWS)]
    # An order that is longer than every sentence of a reference set cannot be matched, so it is left out.
    order = int(np.clip(counts[:, :, 1].max(axis=0).min(), 1, len(_ORDERS)))
    scores = 100 * _corpus_gleu(np.array([counts[sentences, chosen].sum(axis=0) for chosen in draws]), order)
    signature = f"nrefs:{len(references)}|case:mixed|tok:none|order:{order}|draws:{_DRAWS}"
    return Score("GLEU", float(scores.mean()), signature, f"(standard deviation {scores.std():.2f})")


def _counts(hypothesis: str, source: str, *references: str) -> list[list[int]]:
    """For each reference: the two lengths, the credit for each order, and the n-grams of each order."""
    written, original = _ngrams(hypothesis), _ngrams(source)
    totals = [ngrams.total() for ngrams in written]
    unchanged = [ours & theirs for ours, theirs in zip(written, original, strict=True)]
    rows = []
    for wanted in map(_ngrams, references):
        credits = []
        for ours, kept, right in zip(written, unchanged, wanted, strict=True):
            left_uncorrected = sum(count for ngram, count in kept.items() if ngram not in right)
            credits.append(max((ours & right).total() - left_uncorrected, 0))
        rows.append([totals[0], wanted[0].total(), *credits, *totals])
    return rows


def _ngrams(text: str) -> list[Counter[tuple[str, ...]]]:
    words = split_words(normalize("NFC", text))
    return [Counter(zip(*(words[start:] for start in range(order)), strict=False)) for order in _ORDERS]


def _corpus_gleu(counts: NDArray[np.int64], order: int) -> NDArray[np.float64]:
    """[draws, 10] -> [draws]: BLEU's formula, with credits in place of matches."""
    length, reference_length = np.maximum(counts[:, 0], 1), counts[:, 1]
    credits, totals = np.split(counts[:, 2:], 2, axis=1)
    precision = np.prod((credits / np.maximum(totals, 1))[:, :order], axis=1) ** (1 / order)
    return precision * np.exp(np.minimum(0, 1 - reference_length / length))


def _draw(seed: int, choices: int, count: int) -> NDArray[np.int64]:
    """What `count` calls of Python 2's `randrange(choices)` gave, which published scores depend on."""
    # Given a list, numpy seeds its Mersenne Twister as Python does.
    return (np.random.RandomState([seed]).random_sample(count) * choices).astype(np.int64)
