"""The pooled form of the masked LM: one token is hidden, and the vector of the whole text must name it."""

from numpy.random import Generator

from mass.example import Example, Ints, Target
from mass.objectives.masked_lm import Masker


def one_word(tokens: Ints, masker: Masker, rng: Generator) -> Example:
    """The masker must select exactly one token. Its position is withheld.

    <s> A [B] C </s>  ->  reads  <s> A _ C </s>,  predicts  B
    """
    corrupted, hidden = masker(tokens, rng)
    return Example(corrupted, {"pooled_word": Target(hidden.values)})
