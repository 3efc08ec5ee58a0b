"""BLEU and chrF, computed by sacreBLEU."""

import re
from collections.abc import Sequence

import regex
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.metrics.base import Metric

from mass.evaluation.score import References, Score, align_texts, find_subword_marks, ready_to_score
from mass.evaluation.words import find_unspaced_words

BLEU_COUNTS = 11  # matches and totals of 1- to 4-grams, the two lengths, and the references that have a 4-gram

_MAX_ORDER = 4
# sacreBLEU's own choices for Japanese and Korean need MeCab. A score must not depend on what happens to be
# installed, so those, like the other languages whose spaces do not separate words, are scored by character.
_BY_CHARACTER = ("ja", "jpn", "ko", "kor", "th", "tha", "lo", "lao", "km", "khm", "my", "mya", "bo", "bod")
_TOKENIZERS = dict.fromkeys(("zh", "zho", "cmn", "yue"), "zh") | dict.fromkeys(_BY_CHARACTER, "char")
_HAN = regex.compile(r"\p{Han}")


def bleu(hypotheses: Sequence[str], references: References, lang: str | None = None) -> Score:
    """Corpus BLEU. `references` holds one sequence per reference set, each as long as `hypotheses`.

    If no reference has a 4-gram, as in a word list, only the n-gram orders that occur count (the effective order).
    """
    hypotheses, references = ready_to_score(hypotheses, references)
    metric = _build_bleu(references, lang)
    metric.effective_order = not all(any(_has_max_order(line, metric) for line in lines) for lines in references)
    return _score(metric, hypotheses, references)


class BleuCounter:
    """BLEU's counts for any of a set's sentences. Counts of different sentences add up."""

    def __init__(self, references: Sequence[str], lang: str | None = None) -> None:
        self._references, self._marks = references, find_subword_marks([references])
        self._metric = _build_bleu([references], lang)

    def counts(self, hypotheses: Sequence[str], indices: Sequence[int]) -> list[int]:
        if not hypotheses:
            return [0] * BLEU_COUNTS
        hypotheses, references = align_texts(hypotheses, [[self._references[i] for i in indices]], self._marks)
        result = self._metric.corpus_score(hypotheses, references)
        long_count = sum(_has_max_order(line, self._metric) for line in references[0])
        return [*result.counts, *result.totals, result.sys_len, result.ref_len, long_count]


def bleu_from_counts(counts: Sequence[int]) -> float:
    matches, totals, (length, reference_length, long_count) = list(counts[:4]), list(counts[4:8]), counts[8:]
    result = BLEU.compute_bleu(matches, totals, length, reference_length, "exp", effective_order=not long_count)
    return min(result.score, 100.0)


def chrf(hypotheses: Sequence[str], references: References, lang: str | None = None) -> Score:
    """Corpus chrF. It compares characters, so the language makes no difference."""
    return _score(CHRF(), *ready_to_score(hypotheses, references))


def _build_bleu(references: References, lang: str | None) -> BLEU:
    # `force` silences advice about a parameter that our users cannot reach.
    return BLEU(tokenize=_choose_tokenizer(references, lang), force=True)


def _has_max_order(line: str, metric: BLEU) -> bool:
    return len(metric.tokenizer(line.rstrip()).split()) >= _MAX_ORDER


def _score(metric: Metric, hypotheses: Sequence[str], references: References) -> Score:
    result = metric.corpus_score(hypotheses, references)
    # BLEU is an exponential of logarithms, so a perfect match comes out slightly above 100.
    return Score(result.name, min(result.score, 100.0), str(metric.get_signature()), getattr(result, "_verbose", ""))


def _choose_tokenizer(references: References, lang: str | None) -> str:
    """By language code where it settles the matter, else by script: a code such as `tgt` says nothing."""
    code = re.split("[-_]", (lang or "").lower())[0]
    if code in _TOKENIZERS:
        return _TOKENIZERS[code]
    text = " ".join(line for lines in references for line in lines)
    if len(unspaced := find_unspaced_words(text)) <= len(text.split()) / 2:  # a few quoted names do not count
        return "13a"
    han_count = len(_HAN.findall(text))
    return "char" if len(unspaced) - han_count > han_count / 5 else "zh"  # Japanese mixes kana with Han characters
