"""TextCNN against plain convolutions, and what its states may depend on."""

import copy

import pytest
import torch
import torch.nn.functional as F
from networks import VOCAB, gradients, sentences
from torch import nn

from mass.batch import Packed
from mass.nn.dropout import Dropout
from mass.nn.grid import Grid
from mass.nn.network import Network
from mass.search.frozen import freeze
from mass.spec import ANY_LANGUAGE
from mass.zoo.presets import PRESETS

OFF = Dropout(active=False)
FORMS = pytest.mark.parametrize("padded", [True, False], ids=["padded", "unpadded"])
NORMS = pytest.mark.parametrize("norm", ["layer", "batch"])


def classifier(family="text_cnn", **changes):
    torch.manual_seed(0)
    blueprint = PRESETS[f"mass_{family}_toy"].blueprint.but(**changes)
    network = Network(blueprint.spec({ANY_LANGUAGE: VOCAB}, ["cls"], ("a", "b", "c")))
    for name, weight in network.named_parameters():
        if "norm" in name or "positions" in name:
            weight.data += 0.2 * torch.randn_like(weight)
    return network


def logits(network, texts):
    return network.answer_logits(Packed.of(texts), ANY_LANGUAGE, OFF)


def twin_logits(network, texts):
    """One text at a time through torch's own convolution. Its batch norm gets all texts' windows together."""
    stack = network.encoders[ANY_LANGUAGE]
    table, embedding = network.table(ANY_LANGUAGE, "encoder"), stack.embedding
    inputs = [table[text] + embedding.positions[: len(text)] + embedding.segments[0] for text in texts]
    pooled = []
    for branch, kernel in enumerate(stack.spec.kernels):
        states = inputs
        for layer in stack.body.layers:
            filters, norm = layer[branch].filters, layer[branch].norm
            weight = filters.weight.unflatten(1, (kernel, -1)).transpose(1, 2)
            padding = "same" if stack.spec.padded else "valid"
            states = [F.conv1d(x.T, weight, filters.bias, padding=padding).T for x in states]
            rows = torch.cat(states)
            if isinstance(norm, nn.LayerNorm):
                rows = norm(rows)
            else:
                rows = F.batch_norm(rows, norm.mean, norm.variance, norm.weight, norm.bias, network.training)
            states = rows.relu().split([len(x) for x in states])
        pooled.append(torch.stack([x.amax(0) for x in states]))
    return network.heads["cls"](torch.cat(pooled, dim=1))


@FORMS
@NORMS
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_outputs_gradients_and_running_statistics_are_those_of_plain_convolutions(padded, norm):
    network, texts = classifier(padded_convolutions=padded, norm=norm), sentences([9, 70, 12, 40])
    assert Grid(Packed.of(texts)).filler
    twin = copy.deepcopy(network)
    ours, theirs = logits(network, texts), twin_logits(twin, texts)
    ours.square().sum().backward()
    theirs.square().sum().backward()
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(gradients(network), gradients(twin), atol=2e-4, rtol=1e-3)
    torch.testing.assert_close(network.state_dict(), twin.state_dict())
    torch.testing.assert_close(logits(network.eval(), texts), twin_logits(twin.eval(), texts))


@FORMS
@NORMS
def test_an_answer_depends_on_neither_padding_nor_neighbours(padded, norm):
    network, texts = classifier(padded_convolutions=padded, norm=norm), sentences([6, 130, 1, 12, 2])
    logits(network, texts)  # so that the running statistics are not the first ones
    alone = torch.cat([logits(network.eval(), [text]) for text in texts])
    torch.testing.assert_close(logits(network, texts), alone)
    torch.testing.assert_close(logits(freeze(network, torch.float32), texts), alone)


@pytest.mark.parametrize("length", range(1, 10))
def test_without_padding_the_widest_branch_still_reads_every_token_of_a_short_text(length):
    network = classifier(padded_convolutions=False, kernel_sizes=(5,)).eval()
    (text,) = sentences([length])
    others = [text.copy() for _ in text]
    for place, other in enumerate(others):
        other[place] = 5 + (text[place] + 1) % 90
    answers = logits(network, [text, *others])
    assert ((answers[1:] - answers[0]).abs().amax(1) > 1e-3).all()


@FORMS
@NORMS
def test_bf16_products_give_nearly_the_same_answers(padded, norm):
    network, texts = classifier(padded_convolutions=padded, norm=norm), sentences([9, 70, 12, 40])
    exact = logits(network, texts)
    network.reduced_dtype = torch.bfloat16
    rounded = logits(network, texts)
    rounded.sum().backward()
    torch.testing.assert_close(rounded, exact, atol=0.05, rtol=0.05)


@FORMS
@NORMS
def test_a_pass_never_asks_the_device_for_a_value(padded, norm):
    """Tensors on the meta device have shapes and no values, so anything that would make a GPU's host wait fails."""
    network = classifier(padded_convolutions=padded, norm=norm).to("meta")
    source = Packed.of(sentences([9, 70, 3, 49])).map(lambda tensor: tensor.to("meta"))
    network.answer_logits(source, ANY_LANGUAGE, OFF).sum().backward()


def test_every_layer_has_states_of_the_joined_width():
    network, layers = classifier(encoder_layers=3).eval(), []
    last = network.encoder_states(Packed.of(sentences([8])), ANY_LANGUAGE, OFF, layers=layers)
    assert [states.shape for states in layers] == [(8, 32), (8, 64), (8, 64), (8, 64)]
    assert layers[-1].equal(last)


def test_a_transformer_without_positions_permutes_its_states_as_its_inputs():
    """It would not if the heads' outputs were joined without swapping their axis with that of the positions."""
    network, texts = classifier("transformer_cls", positions="none").eval(), sentences([12, 30])
    order = torch.randperm(12)
    before, after = (
        network.encoder_states(Packed.of([first, texts[1]]), ANY_LANGUAGE, OFF)[:12]
        for first in (texts[0], texts[0][order])
    )
    torch.testing.assert_close(after, before[order])
    assert not torch.allclose(after, before, atol=0.1)
