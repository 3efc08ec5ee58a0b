"""What to search for. Imports nothing heavy, so that `--help` can show the defaults."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from mass.errors import UserError, flag_of

MAX_BEAM = 1000  # the cache and the candidates grow with it
MAX_SAMPLES = 10_000  # for each source

_USUAL_LIMIT = 200  # fairseq's
_CONTINUATION_LIMIT = 64  # a language model may never end by itself
_LONGEST_RATIO = 3  # of output to source tokens


@dataclass(frozen=True)
class SearchOptions:
    """Lengths count tokens without the end token, except for the source's, as in fairseq."""

    beam: int = 5
    nbest: int = 1  # hypotheses to return; when sampling, independent samples to draw
    length_penalty: float = 1.0  # hypotheses are ranked by log-probability / length ** length_penalty
    min_length: int = 1
    max_length_a: float | None = None  # see `limit`
    max_length_b: int | None = None
    unknown_penalty: float = 0.0
    no_repeat_ngram: int = 0
    temperature: float = 1.0
    sample: bool = False
    top_k: int | None = None
    top_p: float | None = None
    seed: int | None = None  # None takes one from torch's generator
    prune: float | None = None  # how far, in log-probability, a hypothesis may trail the best; see `beam`
    batch_tokens: int | None = None  # source tokens that are searched together; None suits the model and the beam
    # The remaining fields come from an imported model's generation_config.json.
    convention: Literal["fairseq", "transformers"] = "fairseq"  # whose rules for scores and repeats; see `beam.py`
    early_stopping: bool | Literal["never"] = True  # when Transformers' beam search ends
    forced_end: bool = False  # at the length limit, the end token is added with probability 1
    min_total_length: int = 0  # of a language model's prompt and output together
    max_total_length: int | None = None  # likewise; `max_length_a` and `max_length_b` override it
    repetition_penalty: float = 1.0  # for tokens that have already occurred (Keskar et al. 2019)
    banned_sequences: tuple[tuple[int, ...], ...] = ()  # token ids that an output must not contain
    banned_first_tokens: tuple[int, ...] = ()
    renormalize: bool = False  # the probability of banned tokens goes to the others

    @classmethod
    def from_defaults(cls, defaults: Mapping[str, Any], **overrides: Any) -> "SearchOptions":
        """Combine a model's `defaults` with the caller's `overrides`, dropping the defaults that they contradict.

        {"beam": 4, "min_length": 54}, max_length_b=10  ->  beam 4, min_length 10, max_length_b 10
        """
        fields = dict(defaults)
        if "sample" not in overrides and overrides.keys() & {"beam", "prune"}:
            fields.pop("sample", None)
        is_sampling = overrides.get("sample", fields.get("sample", False))
        unused = {"beam"} if is_sampling else {"temperature", "top_k", "top_p"}
        if overrides.keys() & {"max_length_a", "max_length_b"}:
            unused |= {"max_length_b"}
        if "min_length" in overrides:
            unused |= {"min_total_length"}
            unused |= {
                n for n in ("max_length_b", "max_total_length") if fields.get(n, math.inf) <= overrides["min_length"]
            }
        fields = {name: value for name, value in fields.items() if name not in unused}
        if "min_length" in fields and overrides.get("max_length_b") is not None:
            fields["min_length"] = max(0, min(fields["min_length"], overrides["max_length_b"]))
        if "beam" in fields:
            fields["beam"] = min(max(fields["beam"], overrides.get("nbest", 1)), MAX_BEAM)
        return cls(**fields | overrides)

    def __post_init__(self) -> None:
        least = {"beam": 1, "nbest": 1, "top_k": 1, "batch_tokens": 1, "max_length_a": 0, "max_length_b": 0}
        for name, bound in (least | {"min_length": 0, "no_repeat_ngram": 0, "seed": 0, "prune": 0}).items():
            value = getattr(self, name)
            if value is not None and not bound <= value < math.inf:
                raise UserError(f"{flag_of(name)} must be at least {bound}; found {value}.")
        for name, bound in {"beam": MAX_BEAM, "nbest": MAX_SAMPLES if self.sample else MAX_BEAM}.items():
            if getattr(self, name) > bound:
                raise UserError(f"{flag_of(name)} must be at most {bound:,}; found {getattr(self, name):,}.")
        if not 0 < self.repetition_penalty < math.inf:
            raise UserError(f"repetition_penalty must be above 0; found {self.repetition_penalty}.")
        if not 0 < self.temperature < math.inf:
            raise UserError(f"--temperature must be above 0; found {self.temperature}.")
        if not abs(self.length_penalty) <= 10:
            raise UserError(f"--length-penalty must be between -10 and 10; found {self.length_penalty}.")
        if not self.unknown_penalty > -math.inf:
            raise UserError(f"--unknown-penalty must be a number or inf; found {self.unknown_penalty}.")
        if self.top_p is not None and not 0 < self.top_p <= 1:
            raise UserError(f"--top-p must be above 0 and at most 1; found {self.top_p}.")
        if not self.sample and (self.top_k or self.top_p):
            raise UserError("--top-k and --top-p apply to sampling only. Add --sample.")
        if not self.sample and self.nbest > self.beam:
            raise UserError(f"--nbest {self.nbest} needs a beam at least as wide; found --beam {self.beam}.")

    @property
    def width(self) -> int:
        """The most hypotheses that a sentence has at one time."""
        return self.nbest if self.sample else self.beam

    def idle(self) -> list[str]:
        """The fields that are set, but that this kind of search does not read."""
        unread = ("beam", "prune") if self.sample else ("seed",)
        return [name for name in unread if getattr(self, name) != getattr(SearchOptions, name)]

    def limit(self, source_length: int, continues: bool = False, prompt_length: int = 0) -> int:
        """The longest output: `a * source_length + b`. With neither set, 200 or three times a long source.

        An output that `continues` its source has 64 in place of 200, whatever the source's length.
        `max_total_length` applies if a prompt of `prompt_length` tokens leaves room for an output.
        """
        a, b = self.max_length_a, self.max_length_b
        if a is None and b is None and self.max_total_length and self.max_total_length > prompt_length:
            return max(self.max_total_length - prompt_length - self.forced_end, self.min_length)
        if continues and b is None:
            b = _CONTINUATION_LIMIT
        if a is None and b is None:
            return max(_USUAL_LIMIT, _LONGEST_RATIO * source_length, self.min_length)
        return max(int((a or 0) * source_length + (_USUAL_LIMIT if b is None else b)), self.min_length)
