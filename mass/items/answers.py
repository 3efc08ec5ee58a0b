"""Tasks with one answer for each record, and how a whole split of such answers is judged."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import compress
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mass.evaluation.classes import class_scores
from mass.evaluation.labels import chosen_labels, label_scores
from mass.evaluation.numbers import number_scores
from mass.example import Example, Ints
from mass.items.masking import masker
from mass.items.plan import Items, Judge, Logits, Planned, Text, Verdict
from mass.items.settings import Settings
from mass.objectives.answers import Answered, answering
from mass.objectives.classes import Classed, masked_classification
from mass.objectives.frame import pair, pair_specials, single, single_specials
from mass.objectives.masked_lm import Masker
from mass.spec import FrameSpec
from mass.store.compact import Narrow, narrow, places_of
from mass.store.corpus import Corpus
from mass.vocab import Vocab

Sides = tuple[Corpus, Corpus | None]  # the one or two texts of an input


@dataclass(frozen=True)
class _LabelRows:
    """`[records, labels]` booleans, each row made when it is asked for: a large split's would not fit in memory."""

    sets: Corpus
    labels: int

    def __getitem__(self, record: int) -> NDArray[np.bool_]:
        return np.bincount(self.sets[record], minlength=self.labels) > 0

    def matrix(self) -> NDArray[np.bool_]:
        return np.stack([self[record] for record in range(len(self.sets))])


Answers = NDArray[Any] | _LabelRows


def plan_classification(text: Text, settings: Settings) -> Planned:
    names = text.labels or text.folder.labels()
    true = narrow(text.folder.labelled(text.split, names).labels) if _has_answers(text) else None
    items = _items(text, settings, [text.folder.texts(text.split)], true, np.zeros((), np.int64))
    return _planned(text, items, "cls", partial(_judge_classes, names, true))


def plan_masked_classification(text: Text, settings: Settings) -> Planned:
    make = partial(_masked_classification, masker=masker(text, settings))
    return Planned(plan_classification(text, settings).items, make)


def plan_regression(text: Text, settings: Settings) -> Planned:
    true = text.folder.read_scores(text.split) if _has_answers(text) else None
    items = _items(text, settings, [text.folder.texts(text.split)], true, np.zeros((), np.float64))
    return _planned(text, items, "number", partial(_judge_numbers, true))


def plan_multilabel(text: Text, settings: Settings) -> Planned:
    names = text.labels or text.folder.labels()
    true = _LabelRows(text.folder.label_sets(text.split, names), len(names)) if _has_answers(text) else None
    items = _items(text, settings, [text.folder.texts(text.split)], true, np.zeros(len(names), np.float32))
    return _planned(text, items, "labels", partial(_judge_labels, names, text.may_be_empty, true))


def plan_multiple_choice(text: Text, settings: Settings) -> Planned:
    context, choices, true = text.folder.choices(text.split)
    if true is None and text.training:
        text.refuse("it does not say which choices are right.")
    items = _items(text, settings, [(context, choice) for choice in choices], true, np.zeros((), np.int64))
    return _planned(text, items, "choice", partial(_judge_choices, true))


def _has_answers(text: Text) -> bool:
    """Training asks for them in any case, so that the folder says what is missing."""
    return text.training or text.folder.has_labels(text.split)


def _planned(text: Text, items: Items, head: str, judge: Judge) -> Planned:
    return Planned(items, partial(answering, head=head), is_random=False, judge=None if text.training else judge)


def _items(
    text: Text, settings: Settings, inputs: Sequence[Sides], answers: Answers | None, blank: NDArray[Any]
) -> Items:
    """`blank` has the type of one answer, and stands in where there is none. A size is that of the longest input."""
    limit, frame = settings.tokens_per_sample, text.frame
    sizes = reduce(np.maximum, (_framed_sizes(*sides, frame) for sides in inputs))
    kept = sizes > single_specials(frame) if text.training else np.ones(len(sizes), bool)
    if not len(rows := places_of(kept)):
        text.refuse("all its texts are blank. Each line must hold a label, a tab and a text.")
    text.report(len(sizes) - len(rows), len(sizes), "rows are dropped as blank")
    text.report(np.count_nonzero(sizes > limit), len(rows), f"rows are cut to --tokens-per-sample {limit}")
    sizes = narrow(np.minimum(sizes, limit, out=sizes))[kept]
    return Items(partial(_read, inputs, answers, blank, text.vocab, frame, limit), [rows], sizes, sizes)


def _framed_sizes(first: Corpus, second: Corpus | None, frame: FrameSpec) -> NDArray[np.integer]:
    sizes = first.sizes + (single_specials(frame) - 1)
    if second is None:
        return sizes
    return np.where(second.sizes > 1, first.sizes + second.sizes + (pair_specials(frame) - 2), sizes)


def _read(
    inputs: Sequence[Sides],
    answers: Answers | None,
    blank: NDArray[Any],
    vocab: Vocab,
    frame: FrameSpec,
    limit: int,
    row: int,
) -> Answered:
    framed = [
        (single(first[row][:-1], vocab, frame, limit), None)
        if second is None or second.sizes[row] == 1
        else pair(first[row][:-1], second[row][:-1], vocab, frame, limit)
        for first, second in inputs
    ]
    return Answered(framed, np.array([blank if answers is None else answers[row]], blank.dtype))


def _masked_classification(item: Answered, masker: Masker, rng: Generator) -> Example:
    return masked_classification(Classed(*item.inputs[0], int(item.answer[0])), masker, "cls", rng)


def _judge_classes(names: Sequence[str], true: Narrow | None, logits: Logits) -> Verdict:
    predicted = np.stack(logits).argmax(1)
    scores, by_label = ({}, None) if true is None else class_scores(predicted, true.astype(np.int64), names)
    return Verdict(scores, [names[index] for index in predicted.tolist()], by_label)


def _judge_numbers(true: NDArray[np.float64] | None, logits: Logits) -> Verdict:
    predicted = np.concatenate(logits)
    return Verdict({} if true is None else number_scores(predicted, true), predicted.tolist())


def _judge_labels(names: Sequence[str], may_be_empty: bool, true: _LabelRows | None, logits: Logits) -> Verdict:
    chosen = chosen_labels(np.stack(logits), may_be_empty)
    scores, by_label = ({}, None) if true is None else label_scores(chosen, true.matrix(), names)
    return Verdict(scores, [tuple(compress(names, row)) for row in chosen], by_label)


def _judge_choices(true: Ints | None, logits: Logits) -> Verdict:
    """A choice's place means nothing, so only the accuracy does."""
    verdict = _judge_classes([str(place) for place in range(len(logits[0]))], true, logits)
    scores = {name: score for name, score in verdict.scores.items() if name == "accuracy"}
    return Verdict(scores, [int(place) for place in verdict.predictions])
