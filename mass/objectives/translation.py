"""Objectives on sentence pairs."""

import numpy as np
from numpy.random import Generator

from mass.example import Example, Ints, Target
from mass.objectives.corrupt import corrupt
from mass.objectives.frame import framed, single_specials, truncate
from mass.objectives.mass import Masking, shift_right
from mass.spec import FrameSpec
from mass.vocab import Vocab


def translation(source: Ints, target: Ints, vocab: Vocab) -> Example:
    """Plain teacher forcing.

    A B </s>, X Y </s>  ->  encoder  A B </s>,  decoder  </s> X Y,  predicts  X Y </s>
    """
    return Example(tokens=source, decoder_tokens=shift_right(target, vocab), targets={"lm": Target(target)})


def framed_translation(
    texts: tuple[Ints, Ints],
    source_vocab: Vocab,
    target_vocab: Vocab,
    frame: FrameSpec,
    limits: tuple[int, int] | None = None,
) -> Example:
    """From texts without special tokens, cut to the encoder's and the decoder's limit.

    A B, X Y  ->  encoder  <s> A B </s>,  decoder  <s> X Y,  predicts  X Y </s>

    A source that is cut keeps its end token. A target loses it, so that the model never learns to stop early.
    """
    source, target = texts[0], np.concatenate((texts[1], (target_vocab.eos,)))
    if limits:
        source = truncate(source, limits[0] - single_specials(frame), frame)
        target = target[: limits[1] - frame.target_start]
    plain = translation(np.concatenate((source, (source_vocab.eos,))), target, target_vocab)
    return framed(plain, frame, source_vocab, target_vocab)


def masked_translation(
    source: Ints, target: Ints, source_vocab: Vocab, target_vocab: Vocab, rng: Generator, masking: Masking
) -> Example:
    """Translate from a source with holes (memt). The source's first and last token and the start token are spared.

    A B C D </s>, X Y Z </s>  ->  encoder  A _ C _ </s>,  decoder  </s> X _ Z,  predicts  X Y Z </s>
    """
    tokens = source.copy()
    inner = tokens[1:-1]
    inner[rng.random(len(inner)) < masking.ratio] = source_vocab.mask
    decoder_tokens = shift_right(target, target_vocab)
    decoder_tokens[1:] = corrupt(decoder_tokens[1:], target_vocab, rng, masking.decoder)
    return Example(tokens=tokens, decoder_tokens=decoder_tokens, targets={"lm": Target(target)})
