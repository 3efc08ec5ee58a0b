"""MASS as its summarization program does it: a long sample of running text, with one span hidden in each block."""

import numpy as np
from numpy.random import Generator

from mass.example import Example, Ints, Target
from mass.objectives.corrupt import Corruption, corrupt
from mass.objectives.select import Selection
from mass.vocab import Vocab

BLOCK = 64
SHORTEST_SAMPLE = 2  # the first token is never masked, because nothing precedes it for the decoder to read


def block_spans(
    sample: Ints,
    vocab: Vocab,
    rng: Generator,
    share: float,
    chances: Corruption,
    block: int = BLOCK,
    chosen: Selection | None = None,
) -> Example:
    """The spans form one target. The decoder reads the clean token before each target, at that token's position.

    A | B [C D] E | F G [H I]  ->  encoder  A B _ _ E F G _ _,  decoder  B C G H  at  1 2 6 7,  predicts  C D H I
    """
    hidden = chosen.at if chosen else choose_block_spans(len(sample), share, rng, block)
    tokens = sample.copy()
    tokens[hidden] = corrupt(sample[hidden], vocab, rng, chances)
    return Example(
        tokens=tokens,
        decoder_tokens=sample[hidden - 1],
        decoder_positions=hidden - 1,
        targets={"lm": Target(sample[hidden])},
    )


def choose_block_spans(size: int, share: float, rng: Generator, block: int = BLOCK) -> Ints:
    """The indices to hide, in order. Lengths are rounded down, but a sample always gives at least one."""
    starts = np.arange(1, size, block)
    widths = np.minimum(block, size - starts)
    lengths = (widths * share).astype(np.int64)
    if not lengths.any():
        return rng.integers(1, size, size=1)
    starts += rng.integers(widths - lengths + 1)
    return np.concatenate([np.arange(start, start + length) for start, length in zip(starts, lengths, strict=True)])
