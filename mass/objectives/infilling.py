"""BART (Lewis et al. 2020): restore a passage whose sentences were shuffled and whose spans became single masks."""

from collections.abc import Callable

from numpy.random import Generator

from mass.example import Example, Ints
from mass.objectives.frame import single
from mass.objectives.masked_lm import Masker
from mass.objectives.passage import Passage
from mass.objectives.runs import positions_of, replace_runs, scatter
from mass.objectives.select import budget
from mass.objectives.translation import framed_translation
from mass.spec import FrameSpec
from mass.vocab import Vocab

Infill = Callable[..., Ints]  # takes a text without special tokens and `rng`, and never makes it longer


def restoration(passage: Passage, vocab: Vocab, frame: FrameSpec, infill: Infill, rng: Generator) -> Example:
    """[A B .] [C D .]  ->  encoder  <s> C _ A B . </s>,  predicts  A B . C D . </s>"""
    order = rng.permutation(len(passage.lengths))
    shuffled = passage.tokens[positions_of(passage.starts[order], passage.lengths[order])]
    return framed_translation((infill(shuffled, rng=rng), passage.tokens), vocab, vocab, frame)


def collapsed_masks(text: Ints, masker: Masker, frame: FrameSpec, rng: Generator) -> Ints:
    """UER-py's noise: that of a masked language model, with one mask left of each run of masks."""
    tokens, _ = masker(single(text, masker.vocab, frame), rng)  # its budget counts the special tokens
    tokens = tokens[int(frame.source_start) : len(tokens) - frame.source_end]
    is_dropped = tokens == masker.vocab.mask
    is_dropped[1:] &= is_dropped[:-1]
    is_dropped[0] = False
    return tokens[~is_dropped]


def poisson_masks(text: Ints, vocab: Vocab, share: float, mean: float, rng: Generator) -> Ints:
    """The paper's noise: spans of Poisson lengths each become a mask, so that a span of length 0 inserts one."""
    count = budget(len(text), share)
    # No more spans than hidden tokens, so the text cannot grow. The last span takes what is left of the budget.
    ends = rng.poisson(mean, count).cumsum()
    ends = ends[: ends.searchsorted(count) + 1]
    ends[-1] = count
    ends[1:] -= ends[:-1]
    lengths = rng.permutation(ends)
    return replace_runs(text, scatter(lengths, len(text), rng), lengths, vocab.mask)[0]
