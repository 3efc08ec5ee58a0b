"""The search under random options."""

from dataclasses import replace

import numpy as np
import pytest
from networks import ROUTE, VOCAB, batch, sentences, talkative

from mass.search.options import SearchOptions
from mass.search.run import search_all


def random_options(rng):
    beam = int(rng.integers(1, 7))
    options = SearchOptions(
        beam=beam,
        nbest=int(rng.integers(1, beam + 1)),
        length_penalty=rng.uniform(0, 2),
        min_length=int(rng.integers(0, 6)),
        max_length_a=rng.uniform(0, 1),
        max_length_b=int(rng.integers(1, 10)),
        no_repeat_ngram=int(rng.integers(0, 4)),
    )
    sampling = {"sample": True, "seed": 1, "top_k": int(rng.integers(20, 60))}
    return replace(options, **[{}, {"prune": rng.uniform(0.5, 3)}, sampling][rng.integers(3)])


@pytest.mark.parametrize("seed", range(16))
def test_outputs_obey_every_option_have_their_true_scores_and_ignore_the_batch(seed):
    rng = np.random.default_rng(seed)
    network, options, sources = talkative(seed), random_options(rng), sentences(rng.integers(2, 20, 4), seed)
    results = search_all([network], ROUTE, VOCAB, sources, options)
    apart = search_all([network], ROUTE, VOCAB, sources, replace(options, batch_tokens=int(rng.integers(1, 12))))
    for source, best, again in zip(sources, results, apart, strict=True):
        outputs, scores = [tuple(h.tokens.tolist()) for h in best], [h.score for h in best]
        assert outputs == [tuple(h.tokens.tolist()) for h in again]
        assert scores == sorted(scores, reverse=True)
        assert len(best) == options.nbest or (options.prune and len(best) < options.nbest)
        assert options.sample or len(set(outputs)) == len(outputs)
        for hypothesis in best:
            *words, end = hypothesis.tokens.tolist()
            assert end == VOCAB.eos
            assert {VOCAB.eos, VOCAB.pad}.isdisjoint(words)
            assert options.min_length <= len(words) <= options.limit(len(source))
            if size := options.no_repeat_ngram:
                ngrams = [tuple(words[start : start + size]) for start in range(len(words) - size + 1)]
                assert len(set(ngrams)) == len(ngrams)
            total = -float(network(batch([source], [hypothesis.tokens]))["lm"].nll)
            assert hypothesis.score == pytest.approx(total / (len(words) + 1) ** options.length_penalty, abs=1e-3)
