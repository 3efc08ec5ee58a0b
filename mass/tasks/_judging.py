"""Metrics over a whole split, from the logits that validation computes batch by batch."""

from collections.abc import Sequence

import numpy as np
import torch.distributed
from numpy.typing import NDArray
from torch import Tensor

from mass.batch import Batch
from mass.items.plan import Judge


class Tally:
    """Holds the logits of a pass over `count` items, until the last have come."""

    def __init__(self, judge: Judge, count: int) -> None:
        self.judge, self.count = judge, count
        # By item, because a process that has run out of batches is given an earlier one again.
        self.logits: dict[int, NDArray[np.float32]] = {}

    def add(self, items: Sequence[int], batch: Batch, logits: Tensor) -> dict[str, float]:
        """The scores if the pass is now complete. All processes must call this together, and get the same result."""
        own = dict(zip(items, _by_item(batch, logits), strict=True))
        shares = [own]
        if torch.distributed.is_initialized():
            shares *= torch.distributed.get_world_size()
            torch.distributed.all_gather_object(shares, own)
        for share in shares:
            self.logits |= share
        if len(self.logits) < self.count:
            return {}
        verdict = self.judge([self.logits.pop(item) for item in range(self.count)])
        return {name: score.score for name, score in verdict.scores.items()}


def _by_item(batch: Batch, logits: Tensor) -> list[NDArray[np.float32]]:
    rows = logits.cpu().numpy()
    if "span" in batch.targets:
        ends = np.cumsum([len(sequence) for sequence in batch.source.sequences()])
        return np.split(rows, ends)[:-1]
    return list(rows.reshape(batch.sentences, -1))
