"""Gap sentences (PEGASUS, Zhang et al. 2020): hide whole sentences and ask the decoder for them."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mass.example import Example, Ints
from mass.objectives.passage import Passage
from mass.objectives.runs import replace_runs
from mass.objectives.select import budget, fill
from mass.objectives.translation import framed_translation
from mass.spec import FrameSpec
from mass.vocab import Vocab

# By ROUGE: each sentence on its own (ind) or greedily as a set (seq); counting repeats (orig) or not (uniq).
GAP_CHOICES = ("ind-orig", "ind-uniq", "seq-orig", "seq-uniq", "lead", "random")


def gap_sentences(
    passage: Passage,
    vocab: Vocab,
    frame: FrameSpec,
    choice: str,
    share: float,
    target_limit: int,
    rng: Generator | None = None,
) -> Example:
    """At least one sentence is hidden and one is not. One that no longer fits the target stays in the source.

    [A X] [A B C] [B C Y Z]  ->  encoder  <s> A X _ B C Y Z </s>,  predicts  A B C </s>
    """
    count = min(budget(len(passage.lengths), share), len(passage.lengths) - 1)
    gaps = fill(passage.lengths, _best(passage, choice, count, rng), target_limit - frame.target_start - 1)
    source, target = replace_runs(passage.tokens, passage.starts[gaps], passage.lengths[gaps], vocab.mask)
    return framed_translation((source, target), vocab, vocab, frame)


def _best(passage: Passage, choice: str, count: int, rng: Generator | None) -> Ints:
    """`count` sentences, the most wanted first. The earlier one wins a tie."""
    if choice == "lead":
        return np.arange(count)
    if choice == "random":
        assert rng is not None
        return rng.permutation(len(passage.lengths))[:count]
    rouge = Rouge(passage, as_sets=choice.endswith("uniq"))
    if choice.startswith("ind"):
        return (-rouge.scores([])).argsort(kind="stable")[:count]
    chosen: list[int] = []
    for _ in range(count):
        scores = rouge.scores(chosen)
        scores[chosen] = -1
        chosen.append(int(scores.argmax()))
    return np.array(chosen)


class Rouge:
    """ROUGE-1 F1, over tokens, between some sentences of a passage and the others."""

    def __init__(self, passage: Passage, as_sets: bool) -> None:
        tokens, lengths = passage
        # Only a token that occurs twice can be on both sides, so only those get a column.
        order = tokens.argsort()
        ordered = tokens[order]
        is_again = np.zeros(len(tokens) + 1, bool)
        is_again[1:-1] = ordered[1:] == ordered[:-1]
        repeated = is_again[:-1] | is_again[1:]
        columns = (~is_again[:-1][repeated]).cumsum() - 1
        rows = np.arange(len(lengths)).repeat(lengths)[order[repeated]]
        width = int(columns[-1]) + 1 if len(columns) else 0
        self.counts = np.bincount(rows * width + columns, minlength=len(lengths) * width).reshape(len(lengths), width)
        self.totals = self.counts.sum(0)
        self.as_sets = as_sets
        self.size = len(tokens) - np.count_nonzero(is_again) if as_sets else len(tokens)

    def scores(self, chosen: list[int]) -> NDArray[np.float64]:
        """For each sentence that is not chosen yet, the score of it and the chosen ones together."""
        inside = self.counts + self.counts[chosen].sum(0) if chosen else self.counts
        shared = np.minimum(inside, self.totals - inside)
        if not self.as_sets:
            return 2 * shared.sum(1) / self.size
        overlap = (shared > 0).sum(1)
        return 2 * overlap / (self.size + overlap)  # what two sets share is counted in each
