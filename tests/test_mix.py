import pickle
from collections import Counter
from functools import partial
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest

from mass.example import seeded_rng
from mass.mix import Mix, Step
from mass.objectives.mass import Masking, masked_span
from mass.spec import Route
from mass.store import compact
from mass.store.corpus import Corpus


def step(name, sentences, vocab, **options):
    rng = np.random.default_rng(sentences)
    corpus = Corpus.of([*rng.integers(5, 31, rng.integers(3, 30)), 2] for _ in range(sentences))
    return Step(name, Route("x", "x"), (corpus,), partial(masked_span, vocab=vocab, masking=Masking()), **options)


def everything(steps):
    return [np.ones(len(step.corpora[0]), bool) for step in steps]


def indices(steps):
    return [np.arange(len(step.corpora[0])) for step in steps]


def uses(mix, row):
    return Counter(index for index in mix.picks(range(len(mix)))[row].tolist() if index >= 0)


def sources(mix):
    return [batch.source.tokens.tolist() for batch in mix.batches(range(len(mix)))]


def test_an_epoch_passes_once_over_the_longest_corpus_and_wraps_the_others_evenly(letters):
    steps = [step("long", 100, letters), step("short", 30, letters)]
    mix = Mix.for_training(steps, everything(steps), seed=1, epoch=1)
    assert uses(mix, 0) == dict.fromkeys(range(100), 1)
    assert len(uses(mix, 1)) == 30
    assert set(uses(mix, 1).values()) == {3, 4}
    assert [batch.sentences for batch in mix.batches(range(16))] == [16, 16]
    assert (np.diff(mix.sizes(np.arange(100))) >= 0).all()


@pytest.mark.parametrize("block", [7, 1 << 16])
def test_the_order_is_that_of_a_plain_shuffle_and_sort(letters, monkeypatch, block):
    monkeypatch.setattr(compact, "BLOCK", block)
    rng = np.random.default_rng(0)
    steps = [
        step("pairs", 300, letters, sizes=(rng.choice([3, 4, 300], 300), rng.integers(1, 9, 300))),
        step("repeated", 40, letters, ratio=0.75),
        step("shuffled", 70, letters, ratio=0.25, shuffled=True),
    ]
    usable = [rng.random(len(flags)) < 0.9 for flags in everything(steps)]
    mix = Mix.for_training(steps, usable, seed=5, epoch=2)

    expected = np.full((len(steps), len(mix)), -1)
    for row, one, flags in zip(expected, steps, usable, strict=True):
        rng, count = seeded_rng(5, one.name, 2, -1), int(len(mix) * one.ratio)
        chosen = rng.permutation(np.resize(rng.permutation(np.flatnonzero(flags)), count)).tolist()
        if not one.shuffled:
            chosen.sort(key=lambda index, one=one: (one.source_sizes[index], one.target_sizes[index]))
        row[np.arange(count) * len(mix) // count] = chosen
    assert mix.picks(range(len(mix))).tolist() == expected.tolist()


def test_ratios_set_each_steps_share_of_a_batch(letters):
    steps = [step("long", 400, letters, ratio=2), step("short", 10, letters, ratio=0.5)]
    mix = Mix.for_training(steps, everything(steps), seed=1, epoch=1)
    assert [batch.sentences for batch in mix.batches(range(40, 80))] == [40, 10]
    assert set(uses(mix, 1).values()) == {10}


def test_a_rare_step_still_shows_all_its_sentences(letters):
    steps = [step("often", 10, letters), step("rare", 70, letters, ratio=0.3)]
    assert uses(Mix.for_training(steps, everything(steps), seed=1, epoch=1), 1) == dict.fromkeys(range(70), 1)


def test_noise_follows_seed_epoch_and_step_and_nothing_else(letters):
    steps = [step("a", 1, letters), step("b", 1, letters), step("long", 50, letters)]
    mix = partial(Mix.for_training, steps, everything(steps))
    first = sources(mix(seed=1, epoch=1))
    assert first == sources(pickle.loads(pickle.dumps(mix(seed=1, epoch=1))))
    assert first[0] != first[1]  # two steps on the same text
    assert first[0] != sources(mix(seed=1, epoch=2))[0]
    assert first[0] != sources(mix(seed=2, epoch=1))[0]
    assert len({tuple(mix(seed=1, epoch=1).batches([place])[0].source.tokens.tolist()) for place in range(50)}) > 10


def test_validation_scores_each_sentence_once_whatever_stands_beside_it(letters):
    steps = [step("a", 20, letters), step("b", 7, letters)]
    mix = Mix.for_validation(steps, indices(steps), seed=1)
    assert [uses(mix, 0), uses(mix, 1)] == [dict.fromkeys(range(20), 1), dict.fromkeys(range(7), 1)]
    assert sources(mix)[1] == sources(Mix.for_validation(steps[1:], indices(steps[1:]), seed=1))[0]


@pytest.mark.parametrize("part_tokens", [1, 100, 10_000])
def test_parts_hold_the_same_examples_as_the_whole(letters, part_tokens):
    steps = [step("a", 20, letters)]
    mix = Mix.for_training(steps, everything(steps), seed=1, epoch=1)
    parts, _ = mix.sample(range(20), part_tokens)
    assert [token for part in parts for token in part.source.tokens.tolist()] == sources(mix)[0]
    assert (len(parts) > 1) == (part_tokens < 10_000)


def test_a_batch_crosses_processes_without_shared_memory(letters):
    steps = [step("a", 5, letters)]
    (batch,) = Mix.for_training(steps, everything(steps), seed=1, epoch=1).batches(range(5))
    copy = pickle.loads(ForkingPickler.dumps(batch))
    assert copy.decoder.positions.tolist() == batch.decoder.positions.tolist()
    assert not copy.source.tokens.is_shared()
