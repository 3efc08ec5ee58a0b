"""One answer for a whole input: a class, a number, a set of labels, or one of several choices."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from mass.example import Example, Ints, Target


class Answered(NamedTuple):
    """Each input is tokens in the model's frame, and where their second text starts. Only choices have several."""

    inputs: Sequence[tuple[Ints, int | None]]
    answer: NDArray[Any]  # [1], or [1, labels]


def answering(item: Answered, head: str) -> Example:
    """<s> A B </s>, 1  ->  reads the same,  predicts 1"""
    (tokens, second_text), *rivals = item.inputs
    return Example(tokens, {head: Target(item.answer)}, second_text=second_text, rivals=tuple(rivals))
