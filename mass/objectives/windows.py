"""Answer spans: a question is read with one window of its context at a time (BERT, Devlin et al. 2019)."""

from typing import NamedTuple

import numpy as np

from mass.example import Example, Ints, Target


class Window(NamedTuple):
    tokens: Ints  # the question and the window, in the model's frame
    second_text: int  # where the window starts in them
    answer: tuple[int, int] | None  # its first and last token, counted from the window's start


def cut_windows(lengths: Ints, capacities: Ints, stride: int) -> tuple[Ints, Ints, Ints]:
    """For contexts of these lengths: each window's context, start and size. The stride is the step, not the overlap.

    10 tokens, capacity 6, stride 3  ->  0-5, 3-8, 6-9
    """
    steps = np.minimum(capacities, stride)
    counts = 1 + (np.maximum(lengths - capacities, 0) + steps - 1) // steps
    contexts = np.repeat(np.arange(len(lengths)), counts)
    starts = (np.arange(len(contexts)) - (np.cumsum(counts) - counts)[contexts]) * steps[contexts]
    return contexts, starts, np.minimum(capacities[contexts], lengths[contexts] - starts)


def best_windows(starts: Ints, sizes: Ints) -> Ints:
    """For each token of one context, the window that shows the most text on its poorer side.

    The longer window wins a near tie, and the earlier a tie.

    0-5, 3-8, 6-9  ->  0 0 0 0 0 1 1 1 2 2
    """
    length = starts[-1] + sizes[-1]
    best, top = np.zeros(length, np.int64), np.full(length, -1)
    for window, (start, size) in enumerate(zip(starts.tolist(), sizes.tolist(), strict=True)):
        left = np.arange(size)
        scores = 100 * np.minimum(left, left[::-1]) + size  # in hundredths, so that ties are exact
        wins = np.flatnonzero(scores > top[start : start + size])
        best[start + wins], top[start + wins] = window, scores[wins]
    return best


def answer_span(window: Window) -> Example:
    """<s> Q </s> A [B C] </s>  ->  reads the same,  predicts positions 4 and 5

    A window without the whole answer is never trained on. Where it is only read, its target has no weight.
    """
    if window.answer is None:
        target = Target(np.zeros((1, 2), np.int64), weight=0.0)
    else:
        target = Target(np.array([window.answer]) + window.second_text)
    return Example(window.tokens, {"span": target}, second_text=window.second_text)
