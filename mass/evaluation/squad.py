"""Exact match and word F1 of answers, as SQuAD v1.1 defines them (Rajpurkar et al. 2016), for any script."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence

import regex

from mass.evaluation.score import Score
from mass.evaluation.words import find_unspaced_words, split_words

_NO_ASCII_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")
_PUNCTUATION = regex.compile(r"\p{P}")
# SQuAD's scorer keeps the dashes and curly quotes of English text, and published scores depend on that.
_NON_ENGLISH_PUNCTUATION = regex.compile(r"[\p{P}--[\x00-\xff\u2000-\u206f]]", regex.VERSION1)


def squad_scores(predicted: Sequence[str], true: Sequence[Sequence[str]]) -> dict[str, Score]:
    """Each question counts with its best match among its true answers."""
    matches = overlap = 0.0
    for text, answers in zip(predicted, true, strict=True):
        punctuation = _PUNCTUATION if find_unspaced_words("".join([text, *answers])) else _NON_ENGLISH_PUNCTUATION
        words, *references = (_normalize_answer(answer, punctuation) for answer in (text, *answers))
        matches += words in references
        # An exact copy counts even if normalization leaves no word, as in the answer "A".
        overlap += 1.0 if text in answers else max(_compute_f1(words, reference) for reference in references)
    signature = f"questions:{len(true)}|words:squad"
    return {
        "exact_match": Score("Exact match", 100 * matches / len(true), signature),
        "f1": Score("F1", 100 * overlap / len(true), signature),
    }


def _normalize_answer(text: str, punctuation: regex.Pattern) -> list[str]:
    """The Eiffel Tower!  ->  eiffel tower"""
    text = text.lower().translate(_NO_ASCII_PUNCTUATION)
    if not text.isascii():
        text = " ".join(split_words(punctuation.sub("", unicodedata.normalize("NFC", text))))
    return _ARTICLE.sub(" ", text).split()


def _compute_f1(words: Sequence[str], reference: Sequence[str]) -> float:
    shared = (Counter(words) & Counter(reference)).total()
    return 2 * shared / (len(words) + len(reference)) if shared else 0.0
