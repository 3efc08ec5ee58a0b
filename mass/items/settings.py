"""The options of the objectives. A field's name is also its flag."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

from mass.errors import UserError, flag_of
from mass.objectives.corrupt import Corruption, corruption_from_flag
from mass.objectives.gap_sentences import GAP_CHOICES

_SHORTEST = 6  # two texts of one token in the largest frame
WINDOW_SETTINGS = ("doc_stride", "question_length", "answer_length")  # a span model stores them in its TrainingSpec


def _option(default: Any, text: str, aliases: tuple[str, ...] = (), choices: tuple[str, ...] | None = None) -> Any:
    return field(default=default, metadata={"help": text, "aliases": aliases, "choices": choices})


@dataclass(frozen=True)
class Settings:
    tokens_per_sample: int = _option(128, "the longest input, with its special tokens", ("seq_length",))
    target_length: int = _option(128, "the longest target, with its special tokens", ("tgt_seq_length",))
    full_sentences: bool = _option(False, "join the documents before cutting them, so that samples are full")
    short_seq_prob: float = _option(0.1, "the share of documents whose sentence pairs aim at a random, shorter length")
    mask_share: float = _option(0.15, "the share of tokens to hide")
    mask_units: str = _option("tokens", "what is hidden as a whole", choices=("tokens", "words", "spans", "word-spans"))
    mask_keep_rand: str = _option("0.8,0.1,0.1", "the chances that a hidden token is masked, kept or a random word")
    mask_copies: int = _option(0, "repeat the noise after this many epochs; 0 never repeats it", ("dup_factor",))
    span_geo_prob: float = _option(0.2, "p of the geometric distribution of span lengths")
    span_max_length: int = _option(10, "the longest span")
    span_mean: float = _option(0.0, "draw spans as the T5 or BART paper does, with this mean length; 0 is geometric")
    boundary_loss: bool = _option(False, "also predict each hidden token from the two neighbours of its span")
    gap_share: float = _option(0.3, "the share of sentences to hide")
    gap_choice: str = _option("ind-orig", "which sentences to hide", ("sentence_selection_strategy",), GAP_CHOICES)
    doc_stride: int = _option(128, "the step from one window of a long context to the next, in tokens")
    question_length: int = _option(64, "the longest question, in tokens", ("max_query_length",))
    answer_length: int = _option(30, "the longest answer that is predicted, in tokens", ("max_answer_length",))
    n_best: int = _option(20, "the answers that are kept for each question", ("n_best_size",))

    def __post_init__(self) -> None:
        rules = {
            "tokens_per_sample": (self.tokens_per_sample >= _SHORTEST, f"at least {_SHORTEST}"),
            "target_length": (self.target_length >= _SHORTEST, f"at least {_SHORTEST}"),
            "short_seq_prob": (0 <= self.short_seq_prob <= 1, "from 0 to 1"),
            "mask_share": (0 < self.mask_share <= 1, "above 0 and at most 1"),
            "mask_copies": (self.mask_copies >= 0, "at least 0"),
            "span_geo_prob": (0 < self.span_geo_prob <= 1, "above 0 and at most 1"),
            "span_max_length": (self.span_max_length >= 1, "at least 1"),
            "span_mean": (self.span_mean == 0 or 1 <= self.span_mean < math.inf, "at least 1, or 0 to turn it off"),
            "gap_share": (0 < self.gap_share < 1, "above 0 and below 1"),
        }
        for name in ("doc_stride", "question_length", "answer_length", "n_best"):
            rules[name] = getattr(self, name) >= 1, "at least 1"
        for option in fields(self):
            if choices := option.metadata["choices"]:
                rules[option.name] = getattr(self, option.name) in choices, f"one of {', '.join(choices)}"
        for name, (holds, rule) in rules.items():
            if not holds:
                raise UserError(f"{flag_of(name)} must be {rule}; found {getattr(self, name)}.")
        self.chances()

    def overruled(self) -> dict[str, str]:
        """The fields that have no effect beside another's value, each with the reason."""
        geometric = ("span_geo_prob", "span_max_length")
        if self.span_mean:
            return dict.fromkeys((*geometric, "mask_units", "mask_keep_rand"), "with --span-mean")
        return {} if "spans" in self.mask_units else dict.fromkeys(geometric, f"with --mask-units {self.mask_units}")

    def chances(self) -> Corruption:
        return corruption_from_flag(self.mask_keep_rand, flag_of("mask_keep_rand"))
