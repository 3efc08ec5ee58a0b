"""The parts of the search, each against a plain version, and what callers rely on."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from networks import ROUTE, VOCAB, batch, sentences, talkative

from mass import hardware
from mass.batch import Packed
from mass.errors import UserError
from mass.nn.dropout import Dropout
from mass.nn.incremental import Decoding, Lookup
from mass.search import jobs
from mass.search.beam import beam_search, contenders
from mass.search.ensemble import log_sum_exp
from mass.search.frozen import FrozenLinear, output_layer
from mass.search.hypotheses import repeats
from mass.search.options import SearchOptions
from mass.search.run import search_all
from mass.search.sampling import draw

SOURCES = sentences([6, 12, 40, 2, 9, 9, 17])


def search(network, sources=SOURCES, **settings):
    return search_all([network], ROUTE, VOCAB, sources, SearchOptions(**{"max_length_b": 14, **settings}))


def tokens(results):
    return [[hypothesis.tokens.tolist() for hypothesis in best] for best in results]


def forced_log_prob(network, source, target):
    return -float(network(batch([source], [target]))["lm"].nll)


@pytest.mark.parametrize("settings", [{"nbest": 5}, {"prune": 1.0}, {"sample": True, "nbest": 3, "seed": 1}], ids=str)
@pytest.mark.parametrize("stack", [{}, {"positions": "rotary", "gated": True, "pre_norm": True}], ids=str)
def test_scores_are_those_of_teacher_forcing(stack, settings):
    network = talkative(**stack)
    for source, best in zip(SOURCES, search(network, **settings), strict=True):
        expected = [forced_log_prob(network, source, h.tokens) / len(h.tokens) for h in best]
        assert [h.score for h in best] == pytest.approx(expected, abs=1e-4)


def test_a_pruned_search_that_loops_gives_the_output_of_the_full_one(monkeypatch):
    network, settings = talkative(), {"max_length_b": 40, "min_length": 30}
    full, pruned = (tokens(search(network, **settings, prune=prune)) for prune in (None, 0.01))
    loops = jobs._loops
    monkeypatch.setattr(jobs, "_loops", lambda _: False)
    unchecked = tokens(search(network, **settings, prune=0.01))
    assert pruned == [whole if loops(np.array(own[0])) else own for whole, own in zip(full, unchecked, strict=True)]
    assert pruned != unchecked


def test_a_phrase_that_a_long_text_repeats_is_no_loop():
    phrase, others = [4, 5, 6, 7], np.arange(10, 58).reshape(3, -1).tolist()
    assert jobs._loops(np.array([8, 9, *phrase * 3, 2]))
    assert not jobs._loops(np.concatenate([phrase + words for words in others]))


def test_a_greedy_search_that_loops_is_not_repeated(monkeypatch):
    searches = []
    monkeypatch.setattr(jobs, "_loops", lambda _: True)
    monkeypatch.setattr(jobs, "beam_search", lambda *arguments: searches.append(beam_search(*arguments)))
    search(talkative(), SOURCES[:1], beam=1, prune=1.0)
    assert len(searches) == 1


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_lookup_equals_products_with_gathered_rows(dtype):
    torch.manual_seed(0)
    queries, weights, table = (torch.randn(shape, dtype=dtype) for shape in [(6, 8), (6, 9), (20, 8)])
    places = torch.randint(20, (6, 9))
    torch.testing.assert_close(Lookup(places).dot(queries, table), torch.einsum("qd,qwd->qw", queries, table[places]))
    torch.testing.assert_close(Lookup(places).mix(weights, table), torch.einsum("qw,qwd->qd", weights, table[places]))


def test_a_source_cache_in_half_precision_gives_nearly_the_same_states():
    network, no_dropout = talkative(), Dropout(active=False)
    memories = [network.encode(Packed.of(part), ROUTE.source, no_dropout) for part in (SOURCES[:2], SOURCES[2:])]
    states = []
    for dtype in (None, torch.float16):
        decoding = Decoding(network, ROUTE.target, memories, dtype)
        decoding.select(torch.tensor([0, 0, 2, 3, 6]))
        states.append(decoding.step(torch.arange(5, 10)))
    torch.testing.assert_close(*states, atol=0.02, rtol=0)


@pytest.mark.parametrize("shift", [0, -300, 300])
def test_log_sum_exp(shift):
    logits = torch.linspace(-9, 9, 600).view(3, -1) + shift
    assert log_sum_exp(logits) == pytest.approx(logits.logsumexp(1).numpy(), abs=1e-5)


def test_the_cache_reuses_the_rows_of_dead_branches():
    network = talkative()
    memory = network.encode(batch(SOURCES[:1], SOURCES[:1]).source, ROUTE.source, Dropout(active=False))
    decoding = Decoding(network, ROUTE.target, [memory])
    for _ in range(30):
        decoding.select(torch.zeros(8, dtype=torch.long))
        decoding.step(torch.arange(5, 13))
    assert decoding.past.rows_in_use <= 30 + 8


@pytest.mark.parametrize("size", [128, 4096])
def test_contenders_include_each_sentences_best(size):
    torch.manual_seed(0)
    log_probs, owners = torch.randn(7, size).mul(3).log_softmax(1), np.array([2, 2, 2, 3, 5, 5, 5])
    totals = -np.random.default_rng(0).random(7, np.float32)
    rows, found, values = contenders(log_probs, totals, owners, 6, None)
    everything = log_probs.numpy() + totals[:, None]
    assert (values == everything[rows, found]).all()
    for sentence in (2, 3, 5):
        expected = np.sort(everything[owners == sentence], axis=None)[-6:]
        assert (np.sort(values[owners[rows] == sentence])[-6:] == expected).all()


@pytest.mark.parametrize(("size", "expected"), [(1, {7, 8, 9, 5}), (2, {8, 5}), (3, {5}), (4, set())])
def test_repeats(size, expected):
    assert set(repeats(np.array([[7, 8, 9, 7, 5, 9, 7]]), size)[1]) == expected


@pytest.mark.parametrize(
    ("top_k", "top_p", "weights"),
    [
        (None, None, [1, 0, 5, 1.5, 2.5]),
        (2, None, [0, 0, 5, 0, 2.5]),
        (None, 0.8, [0, 0, 5, 1.5, 2.5]),
        (9, 0.1, [0, 0, 1, 0, 0]),
    ],
)
def test_draws_follow_the_probabilities(top_k, top_p, weights):
    log_probs = torch.tensor([0.1, 0, 0.5, 0.15, 0.25]).log().expand(1000, -1)
    counts = draw(log_probs, torch.arange(1000) / 1000, top_k, top_p)[:, 0].bincount(minlength=5).numpy()
    assert counts / 1000 == pytest.approx(np.array(weights) / sum(weights), abs=0.002)
    assert not counts[np.array(weights) == 0].any()


def test_samples_follow_the_seed_and_not_the_batch():
    network, settings = talkative(), {"sample": True, "nbest": 3}
    first = tokens(search(network, seed=1, **settings))
    assert first == tokens(search(network, seed=1, batch_tokens=1, **settings))
    assert first != tokens(search(network, seed=2, **settings))
    assert tokens(search(network, **settings)) != tokens(search(network, **settings))
    assert tokens(search(network, sample=True, top_k=1)) == tokens(search(network, beam=1))


def test_a_worker_for_each_core_changes_nothing():
    network, sources, threads = talkative(), sentences(list(range(2, 60))), torch.get_num_threads()
    try:
        found = []
        for count in (1, 2):
            torch.set_num_threads(count)
            found.append(tokens(search(network, sources)))
            assert torch.get_num_threads() == count
    finally:
        torch.set_num_threads(threads)
    assert found[0] == found[1]


@pytest.mark.parametrize("dtype", [None, torch.bfloat16])
def test_a_network_in_training_is_searched_as_it_is_now_and_left_alone(dtype):
    network = talkative().train().requires_grad_()
    network.reduced_dtype = dtype
    state, weights = torch.get_rng_state(), {name: weight.clone() for name, weight in network.state_dict().items()}
    before = tokens(search(network))
    assert network.training
    assert torch.equal(torch.get_rng_state(), state)
    torch.testing.assert_close(dict(network.state_dict()), weights, atol=0, rtol=0)
    network(batch(SOURCES, SOURCES))["lm"].total.backward()
    torch.optim.SGD(network.parameters(), lr=0.1).step()
    assert tokens(search(network)) != before


@pytest.mark.parametrize(
    ("dtype", "fbgemm"), [(torch.float32, False), (torch.bfloat16, False), (torch.int8, False), (torch.int8, True)]
)
def test_frozen_products_are_close_to_plain_ones(dtype, fbgemm, monkeypatch):
    if dtype == torch.int8 and not hardware.has_int8_products(torch.device("cpu")):
        pytest.skip("no int8 products on this processor")
    monkeypatch.setattr(hardware, "most_fbgemm_rows", lambda: 100 * fbgemm)
    torch.manual_seed(0)
    weight, bias = torch.randn(512, 512), torch.randn(512)
    x = torch.cat([torch.randn(5, 512), 100 * weight[:2].sign(), torch.zeros(1, 512)])  # the largest sums too
    linear, expected = FrozenLinear(weight, bias, dtype), x @ weight.T + bias
    errors = (linear(x) - expected).abs().amax(1) / expected.abs().amax(1)
    assert errors.max() < (1e-5 if dtype == torch.float32 else 0.03)
    if dtype == torch.int8:
        assert torch.equal(linear(x[:1]), linear(x)[:1])


@pytest.mark.parametrize("dtype", [torch.float32, torch.int8])
def test_few_rows_and_many_give_the_same_products(dtype):
    if dtype == torch.int8 and not hardware.has_int8_products(torch.device("cpu")):
        pytest.skip("no int8 products on this processor")
    torch.manual_seed(0)
    linear, x = FrozenLinear(torch.randn(512, 512) / 512**0.5, torch.randn(512), dtype), torch.randn(400, 512)
    assert (torch.cat([linear(part) for part in x.split(8)]) - linear(x)).abs().mean() < 1e-5


@pytest.mark.skipif(not hardware.has_int8_products(torch.device("cpu")), reason="no int8 products on this processor")
def test_int8_logits_survive_huge_features_and_what_all_words_share():
    torch.manual_seed(0)
    table, states = torch.randn(1024, 128), torch.randn(9, 128) / 8
    table[:, :3], states[:, :3] = table[:, :3] / 500, states[:, :3] * 500
    table[:, 3], table[:, 4:] = 0, table[:, 4:] + 20 * torch.randn(124)
    network = SimpleNamespace(table=lambda _: table, output_bias=lambda _: None, heads={"lm": lambda x, _: x}, dtype=0)
    found = output_layer(network, "lm", "en", torch.int8)(states)
    torch.testing.assert_close(found.log_softmax(1), (states @ table.T).log_softmax(1), atol=0.15, rtol=0)


@pytest.mark.parametrize("settings", [{}, {"sample": True}], ids=str)
def test_weights_that_are_nan_give_an_empty_output(settings):
    network = talkative()
    network.table(ROUTE.target).fill_(torch.nan)
    assert [(best.tokens.tolist(), best.score) for (best,) in search(network, SOURCES[:2], **settings)] == [
        ([VOCAB.eos], -np.inf)
    ] * 2


def test_the_default_limit_grows_with_a_long_source():
    assert [SearchOptions().limit(length) for length in (10, 300)] == [200, 900]
    assert SearchOptions(max_length_a=1.5, max_length_b=3).limit(11) == 19


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"beam": 0}, "--beam must be at least 1"),
        ({"nbest": 6}, "needs a beam at least as wide"),
        ({"top_k": 5}, "Add --sample"),
        ({"sample": True, "top_p": 1.5}, "--top-p must be"),
        ({"temperature": 0}, "--temperature must be above 0"),
        ({"length_penalty": float("nan")}, "--length-penalty must be"),
        ({"min_length": 5000}, "the model writes at most 1,023"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(UserError, match=message):
        search(talkative(), **settings)
