"""Compiled layers, traced as for a GPU but run by torch's plain kernels, since generating code is slow."""

from dataclasses import replace
from functools import partial

import pytest
import torch
from flash_twin import flash_twin
from networks import batch, gradients, network, sentences

from mass.nn import compiled
from mass.spec import TrainingSpec

# Ragged, without padding, as many rows as features, and single rows.
SHAPES = [([3, 9, 6], [7, 2, 5]), ([4, 4], [6, 6]), ([30, 41, 2, 8], [25, 7] * 2), ([32], [48]), ([1], [1])]


@pytest.fixture
def graphs(monkeypatch):
    found, compile_ = [], torch.compile

    def backend(graph, inputs, options):
        found.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    monkeypatch.setattr(torch, "compile", partial(compile_, backend=backend, fullgraph=True))
    yield found
    compiled._compiled.cache_clear()
    torch._dynamo.reset()


def result(model, lengths, is_compiled):
    model.zero_grad()
    model.compiled = is_compiled
    torch.manual_seed(0)
    loss = model(batch(*map(sentences, lengths)), 0.1)["lm"].total
    loss.backward()
    return loss, gradients(model)


@pytest.mark.parametrize(
    "stack", [{}, {"pre_norm": True, "positions": "rotary", "norm": "rms", "gated": True, "activation": "gelu_tanh"}]
)
def test_four_graphs_serve_all_layers_and_shapes_with_the_same_result(graphs, stack):
    model = network(layers=3, **stack)
    for lengths in SHAPES:
        torch.testing.assert_close(result(model, lengths, True), result(model, lengths, False), atol=1e-4, rtol=1e-4)
        assert len(graphs) == 4


def test_the_same_graphs_serve_flash_attention_and_recomputed_layers_with_dropout(graphs, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cpu", property(lambda tensor: False))
    noisy = TrainingSpec(dropout=0.2, attention_dropout=0.2, activation_dropout=0.2)
    models = network(noisy), network(replace(noisy, recompute_layers=True))
    for model in models:
        model.reduced_dtype, model.flash_from = torch.bfloat16, 8
    with flash_twin() as calls:
        for lengths in SHAPES[:4]:
            torch.testing.assert_close(*(result(model, lengths, True) for model in models))

    assert calls and len(graphs) == 4
    assert sum("dropout(" in graph.code for graph in graphs) == 3


def test_validation_compiles_nothing(graphs):
    result(network().eval(), SHAPES[0], True)
    assert not graphs
