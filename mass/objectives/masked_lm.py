"""Masked language modelling (Devlin et al. 2019), alone or beside a class for the whole input."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from mass.example import Example, Ints, Target
from mass.objectives.corrupt import Corruption, corrupt
from mass.objectives.runs import runs_of
from mass.objectives.select import Select, Selection
from mass.vocab import Vocab


@dataclass(frozen=True)
class Masker:
    vocab: Vocab
    select: Select
    chances: Corruption

    def __call__(self, tokens: Ints, rng: Generator, chosen: Selection | None = None) -> tuple[Ints, Target]:
        """A corrupted copy, and what was hidden in it."""
        at, units = chosen or self.select(tokens, rng)
        hidden, corrupted = tokens[at], tokens.copy()
        corrupted[at] = corrupt(hidden, self.vocab, rng, self.chances, units)
        return corrupted, Target(hidden, at)


def masked_lm(
    tokens: Ints, masker: Masker, rng: Generator, boundary: bool = False, chosen: Selection | None = None
) -> Example:
    """With `boundary`, each token is also predicted from the two neighbours of its run (Joshi et al. 2020).

    <s> A [B C] D </s>  ->  reads  <s> A _ _ D </s>,  predicts  B C  at  2 3,  and from the states at  1 and 4
    """
    corrupted, hidden = masker(tokens, rng, chosen)
    if not boundary:
        return Example(corrupted, {"mlm": hidden})
    assert hidden.at is not None
    starts, lengths = runs_of(hidden.at)
    neighbours = np.array((starts - 1, starts + lengths)).T.repeat(lengths, axis=0)
    return Example(corrupted, {"mlm": hidden, "boundary": Target(hidden.values, hidden.at, spans=neighbours)})
