"""Denoising auto-encoding (Lample et al. 2018): restore a sentence whose tokens were shuffled, dropped and masked."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from mass.example import Example, Ints
from mass.objectives.translation import translation
from mass.vocab import Vocab


@dataclass(frozen=True)
class Noise:
    shuffle: float = 3  # a token moves fewer places than this
    dropout: float = 0.1
    blank: float = 0.1


def denoising(sentence: Ints, vocab: Vocab, rng: Generator, noise: Noise) -> Example:
    """The end token stays where it is, and at least one word is left.

    A B C D </s>  ->  encoder  B A _ </s>,  predicts  A B C D </s>
    """
    shifts, drops, blanks = rng.random((3, len(sentence) - 1))
    words = sentence[np.argsort(np.arange(len(shifts)) + shifts * noise.shuffle)]
    words[blanks < noise.blank] = vocab.mask
    kept = drops >= min(noise.dropout, drops.max(initial=0))
    return translation(np.append(words[kept], sentence[-1]), sentence, vocab)
