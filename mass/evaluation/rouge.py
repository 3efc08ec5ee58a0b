"""ROUGE (Lin 2004) for any script. On English it equals the rouge-score package, but an exact copy always scores 1."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain, pairwise
from statistics import fmean
from typing import Any

import regex

from mass.evaluation.lcs import Subsequences
from mass.evaluation.score import Score, align_texts, find_subword_marks, ready_to_score
from mass.evaluation.words import COMBINING_MARK, UNSPACED_LETTER
from mass.text.sentences import split_sentences

ROUGE_NAMES = ("rouge1", "rouge2", "rougeL", "rougeLsum")

_SPACED = rf"[[\p{{L}}\p{{Nd}}]--{UNSPACED_LETTER}]"
_WORD = regex.compile(f"{_SPACED}[{_SPACED}{COMBINING_MARK}]*|{UNSPACED_LETTER}{COMBINING_MARK}*", regex.VERSION1)
_ASCII_WORD = re.compile("[a-z0-9]+")  # what _WORD finds in ASCII, found sooner
_LINE_BREAK = re.compile("\n|<n>")


@dataclass(frozen=True)
class RougeScores:
    scores: dict[str, float]  # by ROUGE_NAMES: mean F1, from 0 to 100
    signature: str

    def separately(self) -> dict[str, Score]:
        return {
            name: Score(name.replace("rouge", "ROUGE-"), score, self.signature) for name, score in self.scores.items()
        }

    def __str__(self) -> str:
        return "  ".join(f"{one.name} = {one.score:.2f}" for one in self.separately().values()) + f" [{self.signature}]"


def rouge(
    hypotheses: Sequence[str], references: Sequence[Sequence[str]], *, stem: bool = False, separator: str | None = None
) -> RougeScores:
    """The mean of `sentence_rouge`. `references` holds one sequence per reference set."""
    hypotheses, references = ready_to_score(hypotheses, references)
    rows = [
        sentence_rouge(hypothesis, theirs, stem=stem, separator=separator)
        for hypothesis, *theirs in zip(hypotheses, *references, strict=True)
    ]
    signature = f"nrefs:{len(references)}|f1|case:lc|tok:unicode|stem:{'porter' if stem else 'no'}"
    means = {name: 100 * fmean(row[name] for row in rows) for name in ROUGE_NAMES}
    return RougeScores(means, f"{signature}|sents:{separator or 'auto'}")


def sentence_rouge(
    hypothesis: str, references: Sequence[str], *, stem: bool = False, separator: str | None = None
) -> dict[str, float]:
    """F1 from 0 to 1 for each of ROUGE_NAMES, each against the reference that suits it best.

    For rougeLsum, sentences end at `separator`. Without one they end at line breaks and `<n>`, or in a text that
    has neither, at punctuation.
    """
    ours = _Summary(hypothesis, stem, separator)
    rows = [ours.compare(_Summary(reference, stem, separator)) for reference in references]
    return {name: max((row[place] for row in rows), default=0.0) for place, name in enumerate(ROUGE_NAMES)}


class RougeCounter:
    """Sums of each F1, then the number of sentences, for any of a set's sentences. Sums of different ones add up."""

    def __init__(self, references: Sequence[str]) -> None:
        self._references, self._marks = references, find_subword_marks([references])

    def counts(self, hypotheses: Sequence[str], indices: Sequence[int]) -> list[float]:
        hypotheses, (references,) = align_texts(hypotheses, [[self._references[i] for i in indices]], self._marks)
        rows = [sentence_rouge(text, [reference]) for text, reference in zip(hypotheses, references, strict=True)]
        return [*(float(sum(row[name] for row in rows)) for name in ROUGE_NAMES), float(len(rows))]


def rouge_from_counts(counts: Sequence[float], names: Sequence[str]) -> float:
    """The mean of the named scores."""
    return 100 * fmean(counts[ROUGE_NAMES.index(name)] for name in names) / max(counts[-1], 1)


class _Summary:
    def __init__(self, text: str, stem: bool, separator: str | None) -> None:
        sentences = text.split(separator) if separator else _LINE_BREAK.split(text)
        if len(sentences) == 1 and not separator:
            sentences = split_sentences(text)
        self.text = text.strip(" ")
        self.sentences = [words for sentence in sentences if (words := _words(sentence, stem))]
        self.words = list(chain.from_iterable(self.sentences))
        self.unigrams, self.bigrams = Counter(self.words), Counter(pairwise(self.words))

    def compare(self, reference: "_Summary") -> tuple[float, ...]:
        both = len(self.words) + len(reference.words)
        if self.text == reference.text:  # also a text without any bigram or word, to which rouge-score gives 0
            return (1.0,) * len(ROUGE_NAMES)
        if not self.words or not reference.words:
            return (0.0,) * len(ROUGE_NAMES)
        longest = Subsequences(reference.words).length(self.words)
        by_sentence = longest if len(self.sentences) == len(reference.sentences) == 1 else self._union_hits(reference)
        return (
            2 * _overlap(self.unigrams, reference.unigrams) / both,  # F1 is twice the hits over the two lengths
            2 * _overlap(self.bigrams, reference.bigrams) / max(both - 2, 1),
            2 * longest / both,
            2 * by_sentence / both,
        )

    def _union_hits(self, reference: "_Summary") -> int:
        """Reference words in a longest common subsequence with any of our sentences. Each of ours counts once."""
        covered = []
        for words in reference.sentences:
            subsequences, union = Subsequences(words), 0
            for sentence in self.sentences:
                union |= subsequences.members(sentence)
            covered += [word for index, word in enumerate(words) if union >> index & 1]
        return _overlap(Counter(covered), self.unigrams)


def _overlap(first: Counter[Any], second: Counter[Any]) -> int:
    return sum(min(first[key], second[key]) for key in first.keys() & second.keys())


def _words(text: str, stem: bool) -> list[str]:
    if text.isascii():
        words = _ASCII_WORD.findall(text.lower())
    else:
        words = _WORD.findall(unicodedata.normalize("NFC", text.casefold()))
    return list(map(_stemmer(), words)) if stem else words


@cache
def _stemmer() -> Callable[[str], str]:
    from nltk.stem.porter import PorterStemmer

    porter = PorterStemmer()
    return lru_cache(1 << 17)(lambda word: porter.stem(word) if len(word) > 3 and word.isascii() else word)
