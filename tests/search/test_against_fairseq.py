"""Our search against fairseq's SequenceGenerator."""

import numpy as np
import pytest
import torch
from fairseq.sequence_generator import SequenceGenerator
from networks import ROUTE, VOCAB, sentences, talkative

from mass.models.view import RouteView
from mass.search.options import SearchOptions
from mass.search.run import search_all
from mass.tasks._dictionary import MassDictionary

SOURCES = sentences([6, 12, 40, 2, 9, 9, 17])
FAIRSEQ_NAMES = {
    "beam": "beam_size",
    "max_length_a": "max_len_a",
    "max_length_b": "max_len_b",
    "min_length": "min_len",
    "length_penalty": "len_penalty",
    "unknown_penalty": "unk_penalty",
    "no_repeat_ngram": "no_repeat_ngram_size",
    "temperature": "temperature",
}


class PrefixBlocker(torch.nn.Module):
    """fairseq's blocker reads the end of its padded buffer, and so blocks nothing, unless given the prefix alone."""

    def __init__(self, blocker):
        super().__init__()
        self.blocker = blocker

    def forward(self, tokens, log_probs, sentences, beam, step):
        return self.blocker(tokens[:, : step + 1], log_probs, sentences, beam, step)


def assert_same_as_fairseq(networks, batch_tokens=8192, **settings):
    settings = {"beam": 5, "max_length_b": 14, **settings}
    dictionary = MassDictionary.of(VOCAB)
    views = [RouteView(network, ROUTE, dictionary, dictionary) for network in networks]
    generator = SequenceGenerator(views, dictionary, **{FAIRSEQ_NAMES[name]: value for name, value in settings.items()})
    if generator.repeat_ngram_blocker:
        generator.repeat_ngram_blocker = PrefixBlocker(generator.repeat_ngram_blocker)
    options = SearchOptions(**settings, nbest=settings["beam"], batch_tokens=batch_tokens)

    results = search_all(networks, ROUTE, VOCAB, SOURCES, options)
    for source, found in zip(SOURCES, results, strict=True):
        (expected,) = generator.generate(views, {"net_input": {"src_tokens": torch.from_numpy(source)[None]}})
        assert [h.tokens.tolist() for h in found] == [h["tokens"].tolist() for h in expected]
        assert [h.score for h in found] == pytest.approx([float(h["score"]) for h in expected], abs=1e-4)
        assert np.diff(found[0].totals, prepend=0) == pytest.approx(expected[0]["positional_scores"].numpy(), abs=1e-4)
    return [hypothesis for found in results for hypothesis in found]


@pytest.mark.parametrize("batch_tokens", [1, 30, 8192])
def test_any_batch_size(batch_tokens):
    found = assert_same_as_fairseq([talkative()], batch_tokens)
    assert len({len(hypothesis.tokens) for hypothesis in found}) > 4
    assert {hypothesis.hit_limit for hypothesis in found} == {True, False}


@pytest.mark.parametrize(
    "settings",
    [
        {"beam": 1},
        {"beam": 2},
        {"beam": 12},
        {"length_penalty": 0.0},
        {"length_penalty": 1.6},
        {"min_length": 0},
        {"min_length": 9},
        {"max_length_a": 0.5, "max_length_b": 2},
        {"unknown_penalty": -4.0},
        {"no_repeat_ngram": 2},
        {"no_repeat_ngram": 3},
        {"temperature": 0.6},
    ],
    ids=str,
)
def test_each_option(settings):
    assert_same_as_fairseq([talkative()], **settings)


def test_the_limit_of_the_model():
    found = assert_same_as_fairseq([talkative(max_length=40)], min_length=39, max_length_b=200, beam=2)
    assert {len(hypothesis.tokens) for hypothesis in found} == {40}


def test_an_ensemble_of_different_architectures():
    assert_same_as_fairseq([talkative(), talkative(seed=1, positions="rotary", gated=True, pre_norm=True, heads=2)])
