"""Masked tokens together with a class: a label from the data, or how the two texts are related."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from mass.example import Example, Ints, Target
from mass.objectives.masked_lm import Masker


class Classed(NamedTuple):
    tokens: Ints  # in the model's frame
    second_text: int | None
    label: int


def masked_classification(item: Classed, masker: Masker, head: str, rng: Generator) -> Example:
    """One pass over the masked input feeds both heads.

    <s> A [B] </s> C </s>, 1  ->  reads  <s> A _ </s> C </s>,  predicts  B  and class 1

    The class weighs as much as the example's masked tokens together. So the two heads' means add with weight 1, and
    the sum does not depend on how a batch is split.
    """
    tokens, hidden = masker(item.tokens, rng)
    label = Target(np.array([item.label]), weight=len(hidden.values))
    return Example(tokens, {"mlm": hidden, head: label}, second_text=item.second_text)
