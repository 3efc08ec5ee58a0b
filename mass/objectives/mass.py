"""Masked sequence to sequence (MASS, Song et al. 2019): hide a span from the encoder and have the decoder write it."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from mass.example import Example, Ints, Target
from mass.objectives.corrupt import Corruption, corrupt
from mass.objectives.select import Selection
from mass.vocab import Vocab

_EDGE_CHANCE = 0.2  # of a span at the very start, and again of one at the very end


@dataclass(frozen=True)
class Masking:
    ratio: float = 0.25
    encoder: Corruption = Corruption(mask=0.8, keep=0.1, random=0.1)  # noqa: RUF009
    decoder: Corruption = Corruption(mask=0.1, keep=0.8, random=0.1)  # noqa: RUF009
    longest_span: int = 10_000  # more masked tokens than this are cut into several spans


def masked_span(
    sentence: Ints, vocab: Vocab, rng: Generator, masking: Masking, chosen: Selection | None = None
) -> Example:
    """Choose a span and ask for it. Neither side is longer than the sentence."""
    if chosen:
        return predict_span(sentence, chosen.at, vocab, rng, masking)
    span = choose_span(len(sentence), masking.ratio, rng)
    if span.stop - span.start <= masking.longest_span:
        return predict_span(sentence, span, vocab, rng, masking)
    pieces = scatter_spans(len(sentence), span.stop - span.start, masking.longest_span, rng)
    return predict_span(sentence, pieces, vocab, rng, masking)


def choose_span(size: int, ratio: float, rng: Generator) -> slice:
    """`size` counts the end token, which only a span at the very end includes."""
    length = min(size, max(1, round((size + 1) * ratio)))
    last_start = size - length
    draw = rng.random()
    if draw < _EDGE_CHANCE:
        start = 0
    elif draw < 2 * _EDGE_CHANCE:
        start = last_start
    else:
        start = int(rng.random() * last_start)
    return slice(start, start + length)


def scatter_spans(size: int, count: int, longest: int, rng: Generator) -> Ints:
    """`count` indices in order, as spans of `longest` and a remainder. The edges are as likely as for one span."""
    lengths = rng.permutation(np.diff([*range(0, count, longest), count]))
    clean_before = np.sort(rng.choice(size - count + len(lengths), len(lengths), replace=False))
    clean_before -= np.arange(len(lengths))
    draw = rng.random()
    if draw < _EDGE_CHANCE:
        clean_before[0] = 0
    elif draw < 2 * _EDGE_CHANCE:
        clean_before[-1] = size - count
    return np.arange(count) + clean_before.repeat(lengths)


def predict_span(sentence: Ints, span: slice | Ints, vocab: Vocab, rng: Generator, masking: Masking) -> Example:
    """The decoder reads the token before each target, at the position that target has in plain translation.

    A B [C D E] F </s>  ->  encoder  A B _ _ _ F </s>,  decoder  B C D  at  2 3 4,  predicts  C D E
    """
    tokens = sentence.copy()
    tokens[span] = corrupt(sentence[span], vocab, rng, masking.encoder)
    return Example(
        tokens=tokens,
        decoder_tokens=corrupt(shift_right(sentence, vocab)[span], vocab, rng, masking.decoder),
        decoder_positions=np.arange(len(sentence))[span],
        targets={"lm": Target(sentence[span])},
    )


def shift_right(sentence: Ints, vocab: Vocab) -> Ints:
    """The decoder's input under teacher forcing: fairseq starts decoding from the end token."""
    shifted = np.empty_like(sentence)
    shifted[0], shifted[1:] = vocab.eos, sentence[:-1]
    return shifted
