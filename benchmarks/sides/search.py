"""The search that every side is asked for."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Search:
    """The fields are options of `mass generate`."""

    max_length_b: int  # one limit for all inputs, since CTranslate2 cannot take it from each source
    beam: int = 5
    min_length: int = 1
    no_repeat_ngram: int = 0
