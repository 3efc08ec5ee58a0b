"""The data set's batches, and what an epoch's plan costs in memory."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from fairseq.data import data_utils

from mass.items.settings import Settings
from mass.items.table import OBJECTIVES, Text
from mass.mix import Step
from mass.spec import ONE_LANGUAGE, FrameSpec
from mass.store import compact
from mass.store.corpus import Corpus, CorpusWriter
from mass.tasks._dataset import MixDataset


def dataset_of(step):
    return MixDataset("train", [step], [step.fits(1024, 1024)], seed=1, training=True, part_tokens=None)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("multiple", [1, 3, 8])
@pytest.mark.parametrize(("max_tokens", "max_sentences"), [(100, None), (700, 20), (None, 5), (10**6, None)])
def test_windows_give_the_batches_that_fairseq_finds_in_one_go(
    monkeypatch, shuffled, multiple, max_tokens, max_sentences
):
    monkeypatch.setattr(compact, "BLOCK", 23)
    sizes = np.random.default_rng(0).choice([2, 3, 5, 11, 40, 100], 1500, p=[0.3, 0.3, 0.2, 0.1, 0.05, 0.05])
    dataset = dataset_of(Step("step", ONE_LANGUAGE, (), None, sizes=(sizes, sizes), shuffled=shuffled))
    limits = {"max_tokens": max_tokens, "max_sentences": max_sentences, "required_batch_size_multiple": multiple}
    places = np.arange(len(sizes))
    expected = data_utils.batch_by_size(places, None, sizes[dataset.mix.picks(places)[0]], **limits)
    assert list(map(list, dataset.batch_by_size(dataset.ordered_indices(), **limits))) == list(map(list, expected))


@pytest.mark.parametrize("task", [None, "mlm", "lm", "t5", "bert", "albert", "gsg", "bart"])
def test_an_epoch_takes_less_memory_than_the_index(tmp_path, monkeypatch, letters, task):
    monkeypatch.setattr(compact, "BLOCK", 1000)
    rng, vocab = np.random.default_rng(0), letters.with_sentinels()
    sizes = np.where(rng.random(100_000) < 0.05, 1, rng.integers(5, 25, 100_000))
    with CorpusWriter(tmp_path / "train", len(vocab)) as writer:
        writer.write(Corpus.packed(np.full(sizes.sum(), vocab.first_word), sizes))

    def plan_epoch():
        corpus = Corpus.open(tmp_path / "train")
        step = Step("mass", ONE_LANGUAGE, (corpus,), None)
        if objective := OBJECTIVES.get(task):
            folder = SimpleNamespace(kind=objective.corpus, monolingual=lambda *_: corpus)
            text = Text(folder, "train", ONE_LANGUAGE, vocab, vocab, FrameSpec(), seed=1)
            step = Step.planned(task, ONE_LANGUAGE, objective.plan(text, Settings(**objective.defaults)))
        dataset = dataset_of(step)
        return dataset, dataset.batch_by_size(dataset.ordered_indices(), max_tokens=4096)

    plan_epoch()  # loads what is loaded once
    tracemalloc.start()
    try:
        _alive = plan_epoch()
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    index = (tmp_path / "train.idx").stat().st_size
    assert kept < index
    assert peak < 2 * index
