"""Loader workers, which a run on a GPU has by default."""

import multiprocessing

import pytest
from fairseq.data import ListDataset
from fairseq.data.iterators import EpochBatchIterator

import mass


@pytest.mark.parametrize("buffer_size", [0, 10])
def test_workers_end_with_their_epoch(buffer_size):
    mass.register()
    others = set(multiprocessing.active_children())
    batches = [[0, 1], [2], [3]]
    epochs = EpochBatchIterator(ListDataset("abcd"), "".join, batches, num_workers=1, buffer_size=buffer_size)
    assert list(epochs.next_epoch_itr(shuffle=False)) == ["ab", "c", "d"]
    assert set(multiprocessing.active_children()) <= others
