"""Our data as fairseq data sets."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from fairseq.data import FairseqDataset
from numpy.typing import NDArray

from mass.example import Ints
from mass.hardware import release_free_memory
from mass.mix import Mix, Step
from mass.store import compact
from mass.store.corpus import Corpus
from mass.tasks._truncation import TruncatedCorpus


class MixDataset(FairseqDataset):
    """An item is a place in the mix; the examples are made when a batch is collated."""

    def __init__(
        self,
        split: str,
        steps: Sequence[Step],
        usable: Sequence[NDArray[np.bool_]],
        seed: int,
        training: bool,
        part_tokens: int | None,
    ) -> None:
        self.split, self.steps, self.usable, self.seed, self.training = split, steps, usable, seed, training
        self.part_tokens = part_tokens
        if training:
            self.mix = Mix.for_training(steps, usable, seed, 1)
        else:
            self.mix = Mix.for_validation(steps, [np.flatnonzero(flags) for flags in usable], seed)

    def set_epoch(self, epoch: int) -> None:
        if self.training and epoch != self.mix.epoch:
            del self.mix  # or two epochs would be in memory at once
            self.mix = Mix.for_training(self.steps, self.usable, self.seed, epoch)

    @property
    def can_reuse_epoch_itr_across_epochs(self) -> bool:
        """Reused loader workers never hear of a new epoch, and would repeat the first one's masks."""
        return not self.training

    def __len__(self) -> int:
        return len(self.mix)

    def __getitem__(self, place: int) -> int:
        return int(place)

    def collater(self, places: list[int]) -> dict[str, Any]:
        return self.sample(self.mix, places) if places else {}

    def sample(self, mix: Mix, places: list[int]) -> dict[str, Any]:
        parts, sentences = mix.sample(places, self.part_tokens)
        return {"split": self.split, "parts": parts, "steps": sentences}

    def num_tokens_vec(self, places: Ints) -> Ints:
        return self.mix.sizes(places)

    def ordered_indices(self) -> range:
        return range(len(self))

    def filter_indices_by_size(self, places: range, max_sizes: Any) -> tuple[range, list[int]]:
        """Done step by step beforehand, so that one long sentence does not take the other steps' with it."""
        return places, []

    def batch_by_size(self, places: range, **limits: int | None) -> list[range]:
        """fairseq's batches, found window by window. All at once they would cost it 24 bytes a sentence."""
        batches: list[range] = []
        start, width = places.start, compact.BLOCK
        while start < places.stop:
            stop = min(start + width, places.stop)
            found = super().batch_by_size(np.arange(start, stop), **limits)
            # What follows the window may still change its last batch, and move a remainder out of the one before.
            settled = found if stop == places.stop else found[:-2]
            for batch in settled:
                batches.append(range(start, start := start + len(batch)))
            width *= 1 if settled else 2
        if len(places) > compact.BLOCK:  # the loader's workers are forked next, and would keep planning's scratch space
            release_free_memory()
        return batches


class Sentences(torch.utils.data.Dataset):
    """One side of fairseq's LanguagePairDataset."""

    def __init__(self, corpus: Corpus | TruncatedCorpus) -> None:
        self.corpus, self.sizes = corpus, np.asarray(corpus.sizes)

    def __len__(self) -> int:
        return len(self.corpus)

    def __getitem__(self, index: int) -> torch.Tensor:
        return torch.from_numpy(self.corpus[index])
