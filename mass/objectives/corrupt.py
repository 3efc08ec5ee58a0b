"""What happens to a token once an objective has selected it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from mass.errors import UserError
from mass.example import Ints
from mass.vocab import Vocab


@dataclass(frozen=True)
class Corruption:
    """The chances that a selected token becomes the mask, stays, or becomes a random word."""

    mask: float
    keep: float
    random: float

    def __post_init__(self) -> None:
        chances = (self.mask, self.keep, self.random)
        if min(chances) < 0 or not math.isclose(sum(chances), 1, abs_tol=1e-6):
            raise ValueError(f"the chances of mask, keep and random must not be negative and must sum to 1: {chances}")


def corruption_from_flag(text: str, flag: str) -> Corruption:
    try:
        return Corruption(*map(float, text.split(",")))
    except (TypeError, ValueError):
        raise UserError(
            f"{flag} needs three numbers that are not negative and sum to 1, for mask, keep and random; found {text!r}."
        ) from None


def corrupt(tokens: Ints, vocab: Vocab, rng: Generator, chances: Corruption, units: Ints | None = None) -> Ints:
    """A corrupted copy. Random words are never special tokens.

    Tokens with the same number in `units` are all masked, all kept or all replaced; otherwise each has its own draw.
    """
    uniform = rng.random((2, len(tokens)))
    draws = uniform[0] if units is None else uniform[0][units]
    random_words = vocab.ordinary[(uniform[1] * len(vocab.ordinary)).astype(np.int64)]
    result = np.where(draws < chances.mask + chances.random, random_words, tokens)
    result[draws < chances.mask] = vocab.mask
    return result
