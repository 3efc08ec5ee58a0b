"""Raw text in, a fine-tuned model's answer or the words behind its masks out."""

import logging
import math
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from mass.errors import UserError
from mass.evaluation.labels import chosen_labels
from mass.inference import spans
from mass.inference.answers import grouped_logits
from mass.inference.fields import FieldParser, Fields
from mass.inference.inputs import Input, framed, input_limit
from mass.inference.loaded import Loaded
from mass.inference.masks import MaskFiller, Scores
from mass.inference.texts import UnknownTokenReporter, format_length, is_blank, split_into_blocks
from mass.spec import HeadSpec

logger = logging.getLogger(__name__)

_USUAL_TOP = 5  # of words and of answers
_MAX_CONTEXT_LENGTH = 10_000_000  # characters; a context is read whole
_SIGNIFICANT_DIGITS, _FLOAT64_DIGITS = 6, 17

_Inputs = dict[int, Fields]  # by number from 1, and none blank


@dataclass(frozen=True)
class Prediction:
    label: str  # the answer in words; empty for a blank line
    scores: Scores  # of the classes, labels or choices, or of the likeliest words or answers
    masks: tuple[Scores, ...] = ()  # if there are several, the words of each on its own
    value: float | None = None  # of a regression
    labels: tuple[str, ...] | None = None  # of a multi-label model, the likeliest first
    span: tuple[int, int] | None = None  # the answer is context[start:end]
    unknown_token_count: int = 0  # in the input


class Predicting(Loaded):
    def predict(self, lines: Iterable[str | Sequence[str]], **options: Any) -> list[Prediction]:
        """An input is a text, or a tuple: `(text, text)`, `(question, context)` or `(context, choice, choice, ...)`.

        If the model reads several texts, tabs may also separate them in one string. `options` are those of
        `predict_blocks`, such as `top=3`.
        """
        return [found for block in self.predict_blocks(split_into_blocks(lines), **options) for found in block]

    def predict_blocks(
        self,
        blocks: Iterable[Sequence[str | Sequence[str]]],
        *,
        top: int | None = None,
        special_tokens: bool = False,
        text_count: int | None = None,
        fill_mask: bool = False,
        locate: Callable[[int], str] = "line {:,}".format,
    ) -> Iterator[list[Prediction]]:
        """Like `predict`, but each block of inputs is answered before the next is asked for.

        `top` limits `scores`: by default to 5 words or answers. `text_count` is 1 or 2, for a model that does not
        record whether it reads pairs. `fill_mask` selects the masked LM head of a model that also has a task head.
        `locate` names an input in messages, given its number from 1.
        """
        if not self.spec.answer_head and "mlm" not in self.spec.heads:
            instead = " Use `mass generate` or `mass evaluate`." if "lm" in self.spec.heads else ""
            raise UserError(f"This model cannot predict: it is neither fine-tuned for a task nor a masked LM.{instead}")
        if fill_mask and "mlm" not in self.spec.heads:
            raise UserError(f"--fill-mask needs a masked LM head; this model has {', '.join(self.spec.heads)}.")
        if top is not None and top < 1:
            raise UserError(f"--top must be at least 1; found {top}.")
        if top and self.spec.answer_head == "number":
            logger.warning("--top has no effect, because the model predicts one number")
        if special_tokens and self.spec.answer_head == "span":
            logger.warning("--special-tokens has no effect, because answers are cut from the text as it is written")
        head = None if fill_mask else self.spec.heads.get(self.spec.answer_head or "")
        parser = FieldParser(self.spec, text_count, locate)
        special_tokens = self.spec.input.special_tokens or special_tokens
        return _Stream(self, head, top, special_tokens, locate).answer(blocks, parser)

    @cached_property
    def mask_filler(self) -> MaskFiller:
        return MaskFiller(self)


class _Stream:
    """One call of `predict`. Without a task `head`, it fills masks."""

    def __init__(
        self,
        model: Predicting,
        head: HeadSpec | None,
        top: int | None,
        special_tokens: bool,
        locate: Callable[[int], str],
    ) -> None:
        self.model, self.head, self.top, self.special_tokens, self.locate = model, head, top, special_tokens, locate
        self.codec = model.codec(model.input_language())
        self.max_length = input_limit(model.spec) if head else model.spec.max_input_length
        self.keeps_end = model.spec.frame.truncation_side == "left"
        self.unknown_tokens = UnknownTokenReporter(self.codec, special_tokens)
        self.unknown_counts: dict[int, int] = {}  # by input number, until the input is answered
        self.has_cut = False

    def answer(self, blocks: Iterable[Sequence[object]], parser: FieldParser) -> Iterator[list[Prediction]]:
        first = 1
        for block in blocks:
            parsed = ((number, parser.parse(item, number)) for number, item in enumerate(block, first))
            inputs = {number: fields for number, fields in parsed if fields}
            if not self.head:
                found = self._fill_masks(inputs)
            else:
                found = self._find_spans(inputs) if self.head.kind == "span" else self._classify(self.head, inputs)
            for number in found.keys() & self.unknown_counts.keys():
                found[number] = replace(found[number], unknown_token_count=self.unknown_counts.pop(number))
            yield [found.get(number) or Prediction("", {}) for number in range(first, first + len(block))]
            first += len(block)
        self.unknown_tokens.log_summary()

    def _find_spans(self, inputs: _Inputs) -> dict[int, Prediction]:
        pairs = []
        for number, (question, context) in inputs.items():
            if len(context) > _MAX_CONTEXT_LENGTH:
                raise UserError(
                    f"The context of {self.locate(number)} has {len(context):,} characters, and the limit is "
                    f"{_MAX_CONTEXT_LENGTH:,}. Split it into passages."
                )
            pairs.append((self.codec.shorten(question, self.max_length), context))
            composed = tuple(unicodedata.normalize("NFC", text) for text in pairs[-1])  # as `spans.answer` reads them
            self._encode_fields(number, composed)  # only for the count of unknown tokens
        answers = spans.answer(self.model, pairs, self.top or _USUAL_TOP)
        return {
            number: Prediction(best.text, {a.text: a.probability for a in (best, *others)}, span=(best.start, best.end))
            for number, (best, *others) in zip(inputs, answers, strict=True)
        }

    def _classify(self, head: HeadSpec, inputs: _Inputs) -> dict[int, Prediction]:
        groups, shorten = [], partial(self.codec.shorten, token_count=self.max_length, keep_end=self.keeps_end)
        for number, fields in inputs.items():
            shortened = tuple(map(shorten, fields))
            first, *others = ids = self._encode_fields(number, shortened)
            sequences = [[first, choice] for choice in others] if head.kind == "choice" else [ids]
            groups.append([self._truncate(number, texts, is_complete=shortened == fields) for texts in sequences])
        logits = grouped_logits(self.model, groups)
        rows = zip(inputs, logits, _compute_probabilities(head, logits), strict=True)
        return {number: _answer(head, row, probabilities, self.top) for number, row, probabilities in rows}

    def _fill_masks(self, inputs: _Inputs) -> dict[int, Prediction]:
        vocab, masked, found = self.codec.vocab, {}, {}
        for number, fields in inputs.items():
            shortened = tuple(self.codec.shorten_around_masks(text, self.max_length) for text in fields)
            texts = self._encode_fields(number, shortened)
            if vocab.has_mask and any(vocab.mask in ids for ids in texts):
                masked[number] = framed(texts, vocab, self.model.spec.frame)
                self._report_length(number, len(masked[number].tokens), is_complete=shortened == fields)
            else:
                symbol, found[number] = vocab.tokens[vocab.mask], Prediction("", {})
                logger.warning(f"{self.locate(number)} has no {symbol} to fill, so its answer is empty")
        if masked:
            top = self.top or _USUAL_TOP
            words = self.model.mask_filler(list(masked.values()), top)
            found |= zip(masked, (_filling(masks, top) for masks in words), strict=True)
        return found

    def _encode_fields(self, number: int, fields: Fields) -> list[list[int]]:
        texts = list(map(self._encode, fields))
        all_ids = texts[0] if len(texts) == 1 else list(chain.from_iterable(texts))
        if self.codec.vocab.unk in all_ids:
            self.unknown_counts[number] = self.unknown_tokens.report(self.locate(number), " ".join(fields), all_ids)
        return texts

    def _encode(self, text: str) -> list[int]:
        if is_blank(text):
            return []
        if self.head or self.special_tokens:
            return self.codec.encode(text, self.special_tokens)
        return self.codec.encode_masked(text)

    def _truncate(self, number: int, texts: Sequence[Sequence[int]], *, is_complete: bool) -> Input:
        vocab, frame = self.codec.vocab, self.model.spec.frame
        whole = framed(texts, vocab, frame)
        self._report_length(number, len(whole.tokens), is_complete=is_complete)
        return whole if len(whole.tokens) <= self.max_length else framed(texts, vocab, frame, self.max_length)

    def _report_length(self, number: int, length: int, *, is_complete: bool) -> None:
        if (length > self.max_length or not is_complete) and not self.has_cut:
            why = "the model's limit" if self.max_length == self.model.spec.max_input_length else "as in training"
            logger.warning(
                f"{self.locate(number)} has {format_length(length, is_complete)}; it and all long lines are cut to "
                f"{self.max_length:,}, {why}"
            )
            self.has_cut = True


def _format_number(value: float, head: HeadSpec) -> str:
    """Keep six significant digits relative to the spread of the training labels, however large their mean is."""
    offset_digits = math.floor(math.log10(max(abs(head.target_mean) / head.target_std, 1)))
    rounded = f"{value:.{min(_SIGNIFICANT_DIGITS + offset_digits, _FLOAT64_DIGITS)}g}"
    return f"{value:.0f}" if "e+" in rounded and abs(value) < 10**_FLOAT64_DIGITS else rounded


def _compute_probabilities(head: HeadSpec, logits: Sequence[NDArray[np.float32]]) -> list[list[float]]:
    """Use one call for the whole block, unless the rows differ in length, as those of choices may."""
    if head.kind == "choice" or not logits:
        return [torch.from_numpy(row).softmax(0).tolist() for row in logits]
    matrix = torch.from_numpy(np.stack(logits))
    return (matrix.sigmoid() if head.kind == "labels" else matrix.softmax(1)).tolist()


def _answer(head: HeadSpec, logits: NDArray[np.float32], probabilities: list[float], top: int | None) -> Prediction:
    if head.kind == "number":
        return Prediction(_format_number(float(logits[0]), head), {}, value=float(logits[0]))
    names = head.labels or tuple(map(str, range(len(logits))))
    order = (-logits).argsort(kind="stable").tolist()  # probabilities can round to a tie
    scores = {names[index]: probabilities[index] for index in order[:top]}
    if head.kind != "labels":
        return Prediction(names[order[0]], scores)
    is_chosen = chosen_labels(logits, head.may_be_empty)
    labels = tuple(names[index] for index in order if is_chosen[index])
    return Prediction(" ".join(labels), scores, labels=labels)


def _filling(masks: Sequence[Scores], count: int) -> Prediction:
    """The masks are predicted independently, so a filling's probability is the product of its words'."""
    best = masks[0]
    for scores in masks[1:]:
        longer = ((f"{words} {word}", p * q) for words, p in best.items() for word, q in scores.items())
        best = dict(sorted(longer, key=lambda entry: -entry[1])[:count])
    return Prediction(next(iter(best)), best, tuple(masks) if len(masks) > 1 else ())
