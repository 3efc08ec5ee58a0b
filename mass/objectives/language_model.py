"""Predicting each token from those on one side of it."""

import numpy as np

from mass.example import Example, Ints, Target
from mass.objectives.frame import pair
from mass.spec import FrameSpec
from mass.vocab import Vocab


def next_tokens(piece: Ints) -> Example:
    """<s> A B </s>  ->  reads  <s> A B,  predicts  A B </s>"""
    return Example(piece[:-1], {"lm": Target(piece[1:])})


def both_neighbours(piece: Ints) -> Example:
    """ELMo's two language models (Peters et al. 2018).

    <s> A B C </s>  ->  reads  A B C,  predicts  B C </s>  forward and  <s> A B  backward
    """
    return Example(piece[1:-1], {"lm": Target(piece[2:]), "lm_backward": Target(piece[:-2])})


def continuation(texts: tuple[Ints, Ints], vocab: Vocab, frame: FrameSpec, limit: int) -> Example:
    """The prefix language model. The input is cut at `limit`, which must be more than the prefix.

    A B, X Y  ->  reads  <s> A B </s> X Y </s>,  predicts  X Y </s>  at  3 4 5
    """
    tokens, second_text = pair(*texts, vocab, frame)
    tokens = tokens[:limit]
    target = Target(tokens[second_text:], np.arange(second_text - 1, len(tokens) - 1))
    return Example(tokens, {"lm": target}, second_text=second_text)
