"""The objectives. A key is a value of `--task`; the defaults of pre-training are UER-py's recipes."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from mass.errors import UserError, flag_of
from mass.items import answers, blocks, passages, rows, sentence_pairs, windows
from mass.items.one_word import plan_one_word
from mass.items.plan import Planned, Text
from mass.items.settings import WINDOW_SETTINGS, Settings
from mass.spec import ModelSpec
from mass.store.folder import TEXT_KINDS, DataFolder

__all__ = ["ANSWER_TASKS", "OBJECTIVES", "SCORES", "Objective", "Planned", "Text"]

logger = logging.getLogger(__name__)

_LAYOUTS = {
    "lines": "one document on each line",
    "docs": "one sentence on each line and a blank line between documents",
    "pairs": "a source, a tab and a target on each line",
    "labelled": "a label, a tab and a text on each line",
    "scored": "a number, a tab and a text on each line",
    "multilabel": "a text and then its labels, each after __label__, on each line",
    "choices": "a context, its choices and the right one in each row",
    "squad": "questions on paragraphs, in SQuAD's JSON",
}
_ALSO_SERVED_BY = {"lines": ("docs", *TEXT_KINDS), "pairs": ("parallel",)}


@dataclass(frozen=True)
class Objective:
    corpus: str  # the kind of data folder
    summary: str
    network: Literal["full", "causal", "prefix", "two_way", "seq2seq", "any"]
    usual_heads: tuple[str, ...]  # the main one first
    planner: Callable[[Text, Settings], Planned]
    options: tuple[str, ...]  # the fields of Settings that it obeys
    defaults: Mapping[str, Any] = field(default_factory=dict)  # where they differ from those of Settings
    needs_sentinels: bool = False
    metrics: tuple[str, ...] = ()  # that its plan's judge gives, the usual one first

    def heads(self, settings: Settings) -> tuple[str, ...]:
        has_boundary = settings.boundary_loss and "boundary_loss" in self.options
        return (*self.usual_heads, "boundary") if has_boundary else self.usual_heads

    @property
    def is_supervised(self) -> bool:
        return self.corpus not in ("lines", "docs", "pairs")

    @property
    def truncates_records(self) -> bool:
        """Pre-training chunks running text, and answer spans use windows, so a short length loses them no text."""
        return self.corpus not in ("lines", "docs", "squad")

    def resolve_settings(self, spec: ModelSpec, overrides: Mapping[str, Any] | None = None) -> Settings:
        """Return the settings for the model `spec`: `overrides`, then what it was fine-tuned with, then the defaults.

        A task that truncates records defaults to the model's limits.
        """
        overrides, limits = overrides or {}, dict(zip(_LENGTHS, spec.max_lengths, strict=True))
        for name, limit in limits.items():
            if (length := overrides.get(name, 0)) > limit:
                raise UserError(f"{flag_of(name)} must not exceed the model's {limit:,} positions; found {length:,}.")
        # Every new run on pairs stores its length. Earlier ones did not, and used the lengths in `defaults`.
        uses_limits = self.truncates_records and (self.is_supervised or spec.training.sample_length)
        values = {**self.defaults, **(limits if uses_limits else {})}
        if self.is_supervised:
            values["tokens_per_sample"] = min(values["tokens_per_sample"], spec.max_input_length)
        if self.corpus not in ("lines", "docs"):
            trained = {name: getattr(spec.training, name) for name in WINDOW_SETTINGS}
            trained["tokens_per_sample"] = spec.training.sample_length
            values |= {name: value for name, value in trained.items() if value}
        values |= overrides
        values |= {name: min(values.get(name, getattr(Settings, name)), limit) for name, limit in limits.items()}
        return Settings(**values)

    def reads(self, kind: str) -> bool:
        return kind in (self.corpus, *_ALSO_SERVED_BY.get(self.corpus, ()))

    def check_kind(self, folder: DataFolder) -> None:
        if not self.reads(folder.kind):
            raise UserError(
                f"{folder.path} holds data of the kind `{folder.kind}`, and this task needs `{self.corpus}`: "
                f"{_LAYOUTS[self.corpus]}. Make such a folder with `mass prepare {self.corpus}`."
            )

    def plan(self, text: Text, settings: Settings) -> Planned:
        self.check_kind(text.folder)
        usual = Settings(**self.defaults)
        for name, reason in settings.overruled().items():
            if getattr(settings, name) != getattr(usual, name):
                logger.warning(f"{flag_of(name)} has no effect {reason}.")
        planned = self.planner(text, settings)
        if settings.mask_copies and not planned.is_random:
            logger.warning("--mask-copies has no effect, because nothing is drawn at random.")
        return planned


_LENGTH = ("tokens_per_sample",)
_LENGTHS = (*_LENGTH, "target_length")
_SPANS = ("mask_share", "mask_copies", "span_geo_prob", "span_max_length", "mask_units")
_MASKING = (*_LENGTH, *_SPANS, "mask_keep_rand")
_SHORT_SPANS = {"mask_units": "spans", "span_geo_prob": 0.3, "span_max_length": 5}


def _masked_lm(summary: str, **defaults: Any) -> Objective:
    options = (*_MASKING, "full_sentences", "boundary_loss")
    return Objective("lines", summary, "full", ("mlm",), blocks.plan_masked_lm, options, defaults)


def _masked_pairs(summary: str, planner: Callable[[Text, Settings], Planned]) -> Objective:
    return Objective("docs", summary, "full", ("mlm", "sp"), planner, (*_MASKING, "short_seq_prob"))


OBJECTIVES: dict[str, Objective] = {
    "bert": _masked_pairs("masked tokens and next sentence", sentence_pairs.plan_next_sentence),
    "albert": _masked_pairs("masked tokens and sentence order", sentence_pairs.plan_sentence_order),
    "mlm": _masked_lm("masked tokens"),
    "span_mlm": _masked_lm("masked spans", **_SHORT_SPANS),
    "whole_word_mlm": _masked_lm("masked words", mask_units="words"),
    "one_word": Objective(
        "lines", "one hidden token, from the pooled text", "full", ("pooled_word",), plan_one_word,
        (*_LENGTH, "mask_copies", "mask_keep_rand"), {"tokens_per_sample": 12},
    ),
    "lm": Objective("lines", "next token", "causal", ("lm",), blocks.plan_next_tokens, (*_LENGTH, "full_sentences")),
    "bilm": Objective(
        "lines", "next and previous token", "two_way", ("lm", "lm_backward"), blocks.plan_both_neighbours, _LENGTH
    ),
    "prefix_lm": Objective(
        "pairs", "next token after a prefix", "prefix", ("lm",), rows.plan_continuation,
        _LENGTH, {"tokens_per_sample": 256},
    ),
    "t5": Objective(
        "lines", "spans behind sentinels", "seq2seq", ("lm",), blocks.plan_sentinel_spans,
        (*_LENGTHS, *_SPANS, "span_mean", "full_sentences"), _SHORT_SPANS, needs_sentinels=True,
    ),
    "gsg": Objective(
        "docs", "gap sentences", "seq2seq", ("lm",), passages.plan_gap_sentences,
        (*_LENGTHS, "gap_share", "gap_choice", "mask_copies"), {"tokens_per_sample": 512, "target_length": 256},
    ),
    "bart": Objective(
        "docs", "shuffled sentences and infilling", "seq2seq", ("lm",), passages.plan_restoration,
        (*_MASKING, "span_mean"), {"tokens_per_sample": 512, **_SHORT_SPANS},
    ),
    "mt": Objective(
        "pairs", "translation", "seq2seq", ("lm",), rows.plan_translation,
        _LENGTHS, {"tokens_per_sample": 64, "target_length": 64},
    ),
    "cls": Objective(
        "labelled", "classification", "any", ("cls",), answers.plan_classification,
        _LENGTH, metrics=("accuracy", "f1", "macro_f1", "matthews"),
    ),
    "cls_mlm": Objective(
        "labelled", "classification and masked tokens", "full", ("mlm", "cls"),
        answers.plan_masked_classification, _MASKING,
    ),
    "regression": Objective(
        "scored", "a number for a text", "any", ("number",), answers.plan_regression,
        _LENGTH, metrics=("spearman", "pearson", "mse"),
    ),
    "multilabel": Objective(
        "multilabel", "any number of labels", "any", ("labels",), answers.plan_multilabel,
        _LENGTH, metrics=("mean_f1", "micro_f1", "macro_f1"),
    ),
    "multiple_choice": Objective(
        "choices", "one of several choices", "any", ("choice",), answers.plan_multiple_choice,
        _LENGTH, metrics=("accuracy",),
    ),
    "answer_span": Objective(
        "squad", "an answer within a context", "any", ("span",), windows.plan_answer_spans,
        (*_LENGTH, *WINDOW_SETTINGS, "n_best"), {"tokens_per_sample": 384},
        metrics=("f1", "exact_match"),
    ),
}  # fmt: skip

# The name of a model's answer head -> the task that trains and judges it.
ANSWER_TASKS = {row.usual_heads[0]: name for name, row in OBJECTIVES.items() if row.metrics}
# The metrics of which more is better.
SCORES = tuple(dict.fromkeys(name for row in OBJECTIVES.values() for name in row.metrics if name != "mse"))
