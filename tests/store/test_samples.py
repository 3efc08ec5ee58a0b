import pickle

import numpy as np
import pytest

from mass.store.corpus import Corpus, CorpusWriter
from mass.store.samples import Cut


@pytest.mark.parametrize("longest", [1, 7, 12, 1000])
@pytest.mark.parametrize("mode", ["none", "complete", "complete_doc", "eos"])
def test_samples_begin_and_end_where_fairseqs_do(mode, longest):
    from fairseq.data.token_block_utils_fast import _get_slice_indices_fast

    for seed in range(20):
        sizes = np.random.default_rng(seed).choice([1, 1, 2, 3, 5, 7, 15], 30)
        corpus = Corpus.of(np.split(np.arange(sizes.sum()), sizes.cumsum()[:-1]))
        samples = Cut(mode, longest).apply(corpus)
        expected = [list(range(*bounds)) for bounds in _get_slice_indices_fast(sizes, mode, longest, 1)]
        assert [samples[index].tolist() for index in range(len(samples))] == expected


def test_short_samples_are_left_out():
    samples = Cut("eos", 9, shortest=2).apply(Corpus.of([[2], [5, 2], [2]]))
    assert [samples[index].tolist() for index in range(len(samples))] == [[5, 2]]


def test_a_loader_process_gets_the_samples_without_a_copy_of_the_text(tmp_path):
    with CorpusWriter(tmp_path / "train", 100) as writer:
        writer.write(Corpus.of([range(100)] * 100))
    sent = pickle.dumps(Cut("none", 30).apply(Corpus.open(tmp_path / "train")))
    assert len(sent) < 1000
    assert pickle.loads(sent)[3].tolist() == [*range(90, 100), *range(20)]
