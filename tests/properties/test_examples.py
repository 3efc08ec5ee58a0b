"""Objectives under random settings, and the packing of random examples."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from networks import ROUTE, VOCAB, batch, network, sentences

from mass.batch import Packed, pack
from mass.example import Example, Target
from mass.items.settings import Settings
from mass.items.table import OBJECTIVES, Text
from mass.objectives.mass import Masking, masked_span
from mass.search.ensemble import split_by_tokens
from mass.spec import ONE_LANGUAGE, FrameSpec
from mass.store.corpus import Corpus
from mass.vocab import Vocab

WORDS = Vocab.of({f"w{number}": 1 for number in range(1500)}).with_sentinels()
FRAME = FrameSpec(source_start=True, decoder_start="bos")


def random_plan(task, rng):
    """On documents in which no word occurs twice, so that a word tells where it came from."""
    words, objective = iter(WORDS.ordinary.tolist()), OBJECTIVES[task]
    sizes = [size for _ in range(8) for size in (*rng.integers(1, 15, rng.integers(2, 7)), 0)]
    corpus = Corpus.of([*(next(words) for _ in range(size)), WORDS.eos] for size in sizes)
    drawn = {
        "tokens_per_sample": int(rng.integers(20, 70)),
        "target_length": int(rng.integers(20, 70)),
        "full_sentences": bool(rng.integers(2)),
        "mask_share": rng.uniform(0.01, 1),
        "mask_units": str(rng.choice(["tokens", "spans"])),
        "span_geo_prob": rng.uniform(0.05, 1),
        "span_max_length": int(rng.integers(1, 12)),
        "span_mean": rng.choice([0, rng.uniform(1, 6)]),
        "gap_share": rng.uniform(0.01, 0.99),
    }
    settings = Settings(**objective.defaults | {name: drawn[name] for name in drawn if name in objective.options})
    manifest = SimpleNamespace(tokenizers={})
    folder = SimpleNamespace(path="data", kind="docs", manifest=manifest, monolingual=lambda *_: corpus)
    return objective.plan(Text(folder, "train", ONE_LANGUAGE, WORDS, WORDS, FRAME, 1), settings), settings


def examples(task, seed):
    """Each with its item. On the way: it keeps its bounds, follows from its seed and leaves the item alone."""
    planned, settings = random_plan(task, np.random.default_rng(seed))
    assert len(planned.items)
    for index in range(len(planned.items)):
        item = planned.items[index]
        example, again = (planned.make(item, rng=np.random.default_rng([seed, index])) for _ in range(2))
        assert repr(example) == repr(again)
        assert repr(item) == repr(planned.items[index])
        assert len(example.tokens) <= planned.items.source_sizes[index] <= settings.tokens_per_sample
        if example.decoder_tokens is not None:
            assert len(example.decoder_tokens) <= planned.items.target_sizes[index]
            assert example.decoder_tokens[1:].tolist() == example.targets["lm"].values[:-1].tolist()
        yield item, example


def words_in(tokens):
    return [token for token in tokens.tolist() if token not in WORDS.control_ids]


seeds = pytest.mark.parametrize("seed", range(6))


@seeds
@pytest.mark.parametrize("task", ["mlm", "span_mlm", "bert", "albert"])
def test_a_masked_lms_targets_restore_its_text(task, seed):
    for item, example in examples(task, seed):
        restored, target = example.tokens.copy(), example.targets["mlm"]
        restored[target.at] = target.values
        assert restored.tolist() == getattr(item, "tokens", item).tolist()
        assert len(set(target.at.tolist())) == len(words_in(target.values)) > 0


@seeds
@pytest.mark.parametrize("task", ["t5", "gsg"])
def test_no_word_is_both_read_and_predicted(task, seed):
    for item, example in examples(task, seed):
        read, predicted = words_in(example.tokens), words_in(example.targets["lm"].values)
        assert predicted
        assert set(read).isdisjoint(predicted)
        assert (read, predicted) == (sorted(read), sorted(predicted))
        assert task != "t5" or sorted(read + predicted) == words_in(item)


@seeds
def test_bart_predicts_its_text_in_order(seed):
    for _, example in examples("bart", seed):
        predicted = words_in(example.targets["lm"].values)
        assert predicted == list(range(predicted[0], predicted[-1] + 1))


@seeds
def test_mass_changes_the_source_only_where_it_predicts(seed):
    rng = np.random.default_rng(seed)
    for sentence in sentences(rng.integers(1, 60, 40), seed):
        masking = Masking(ratio=rng.uniform(0, 1), longest_span=int(rng.integers(1, 20)))
        example = masked_span(sentence, VOCAB, rng, masking)
        at = example.decoder_positions
        assert len(at) == pytest.approx(masking.ratio * len(sentence), abs=1.5)
        assert (np.diff(at) > 0).all()
        assert example.targets["lm"].values.tolist() == sentence[at].tolist()
        assert np.delete(example.tokens, at).tolist() == np.delete(sentence, at).tolist()


@seeds
def test_a_packed_batch_is_the_padded_one_and_its_targets_point_at_their_tokens(seed):
    rng = np.random.default_rng(seed)
    sources = sentences(rng.integers(1, 30, rng.integers(1, 12)), seed)
    places = [np.flatnonzero(rng.random(len(tokens)) < 0.4) for tokens in sources]
    seconds = [int(rng.integers(len(tokens))) for tokens in sources]
    made = [
        Example(tokens, {"mlm": Target(tokens[at], at)}, second_text=second)
        for tokens, at, second in zip(sources, places, seconds, strict=True)
    ]
    packed = pack(made, "step", ROUTE)
    source, target = packed.source, packed.targets["mlm"]
    assert source.tokens[target.at].tolist() == target.values.tolist()
    assert packed.predictions == sum(map(len, places))
    assert list(map(list, source.sequences())) == list(map(list, sources))
    assert source.positions.tolist() == [place for tokens in sources for place in range(len(tokens))]
    assert source.segments.tolist() == [i >= one.second_text for one in made for i in range(len(one.tokens))]

    padded = torch.nn.utils.rnn.pad_sequence(list(map(torch.from_numpy, sources)), True, VOCAB.pad)
    plain = Packed.from_padded(padded, VOCAB.pad)
    assert (plain.shape, plain.slots.tolist()) == (source.shape, source.slots.tolist())


@seeds
def test_packed_sentences_do_not_see_each_other(seed):
    rng = np.random.default_rng(seed)
    model = network(seed=seed, pre_norm=bool(seed % 2)).eval().requires_grad_(False)
    sources, targets = (sentences(rng.integers(1, 25, 6), 2 * seed + side) for side in range(2))
    alone = sum(float(model(batch([one], [other]))["lm"].nll) for one, other in zip(sources, targets, strict=True))
    assert float(model(batch(sources, targets))["lm"].nll) == pytest.approx(alone, rel=1e-5)


@seeds
def test_batches_hold_each_sequence_once_and_are_as_full_as_they_may_be(seed):
    rng = np.random.default_rng(seed)
    lengths, most = rng.integers(1, 50, 100).tolist(), int(rng.integers(20, 300))
    runs = split_by_tokens(lengths, most)
    assert [length for run in runs for length in lengths[run]] == lengths
    for run in runs:
        own, one_more = lengths[run], lengths[run.start : run.stop + 1]
        assert len(own) == 1 or max(own) * len(own) <= most
        assert one_more == own or max(one_more) * len(one_more) > most
